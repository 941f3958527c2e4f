# InfiniBand with a card on each NUMA node. Copy to /etc/daos/daos_server.yml on every server.
mgmt_svc_replicas: ['node[1-3]'] # they keep the system record
provider: ucx+all                # every RDMA transport, on every fitting port

# Ports with another rate or subnet manager are no rails unless they are named:
# fabric:
#   rails: [ib0, ib1]

engines:
  - fabric_iface: ib0            # a pkey child such as ib0.8001 brings its partition along
    fabric_iface_port: 31416
  - fabric_iface: ib1
    fabric_iface_port: 31616
