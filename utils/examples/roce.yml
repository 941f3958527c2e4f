# RoCE with a card on each NUMA node. Copy to /etc/daos/daos_server.yml on every server.
mgmt_svc_replicas: ['node[1-3]'] # they keep the system record
provider: ucx+all

fabric:
  # The ToS byte that the switches keep lossless: 106 is DSCP 26 with ECN.
  # "system" takes the class that the vendor's driver has for the whole host.
  traffic_class: 106

engines:
  - fabric_iface: eth0           # for a VLAN, name the VLAN: the plan finds its GID
    fabric_iface_port: 31416
  - fabric_iface: eth1
    fabric_iface_port: 31616
