# Amazon's EFA. Copy to /etc/daos/daos_server.yml on every server.
# The security group must allow all traffic to and from itself.
mgmt_svc_replicas: ['node[1-3]'] # they keep the system record
provider: ofi+efa                # or ucx+srd, which is multirail

fabric:
  # Peers must agree on this. Write "off" if the hosts' devices or drivers differ.
  efa_unsolicited_write_recv: auto

engines:
  - fabric_iface: rdmap0s6       # EFA has no interface, so it goes by its device's name
