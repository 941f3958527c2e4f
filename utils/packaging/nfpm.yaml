# Everything lies under names of Railyard's own, so that it installs beside stock DAOS.
name: railyard
arch: ${GOARCH}
version: ${VERSION}
section: net
maintainer: The Railyard project
license: Apache-2.0
description: |
  Network control plane for DAOS-style storage
  Scans the fabric, gives every engine one consistent set of transport
  settings, and proves them with traffic.
overrides:
  deb:
    depends: [libc6]
    suggests: [libucx0, libfabric1]
  rpm:
    depends: [glibc]
    suggests: [ucx, libfabric]
contents:
  - {src: dist/stage, dst: /opt/railyard, type: tree}
  - {src: utils/packaging/railyard.service, dst: /usr/lib/systemd/system/railyard.service}
  - {src: utils/packaging/alerts.yml, dst: /opt/railyard/share/prometheus/alerts.yml}
  - {src: utils/packaging/profile.sh, dst: /etc/profile.d/railyard.sh, type: config}
