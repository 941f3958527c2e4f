# Ethernet without RDMA. Copy to /etc/daos/daos_server.yml on every server.
mgmt_svc_replicas: ['node[1-3]'] # they keep the system record
provider: ucx+tcp                # or ofi+tcp, ofi+tcp;ofi_rxm; builtin+tcp needs no library

engines:
  # One for each NUMA node with a fast card. tcp is never multirail, so engines are how both cards get used.
  - fabric_iface: eth0
    fabric_iface_port: 31416
  - fabric_iface: eth1
    fabric_iface_port: 31616
