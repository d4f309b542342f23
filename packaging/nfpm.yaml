# packaging/build sets the variables.
name: strobe
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |
  Monitoring for HPC clusters, with scores for each job
  A small daemon samples each node on ticks that all nodes share. Aggregators
  reduce the rows in transit, store them, and tell users what to change.
contents:
  - {src: "${STAGE}/usr", dst: /usr, type: tree, expand: true}
  # Debian's zsh looks elsewhere than Fedora's.
  - {src: packaging/completions/strobe.zsh, dst: /usr/share/zsh/vendor-completions/_strobe, packager: deb, file_info: {mode: 0644}}
  - {dst: /etc/strobe, type: dir, file_info: {mode: 0755}}
  - {dst: /etc/strobe/conf.d, type: dir, file_info: {mode: 0755}}
  - {dst: /etc/strobe/aggregate.conf.d, type: dir, file_info: {mode: 0755}}
  - {src: "${STAGE}/etc/strobe/strobed.toml", dst: /etc/strobe/strobed.toml, type: config|noreplace, expand: true}
  - {src: "${STAGE}/etc/strobe/aggregate.toml", dst: /etc/strobe/aggregate.toml, type: config|noreplace, expand: true}
# The scripts need these, also where a whole image is installed in one transaction.
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [/bin/sh, /usr/sbin/useradd, coreutils]}
scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove
