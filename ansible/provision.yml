---
# Everything here needs root or changes with the OS image. ~/.edgekit and the user unit are the
# deploy's. What needs a network comes late, so that an offline board gets all the rest.
- name: Provision boards for edgekit
  hosts: all
  gather_facts: false
  become: true
  force_handlers: true
  roles:
    - edgekit_account
    - edgekit_system
    - edgekit_packages
    - edgekit_power
