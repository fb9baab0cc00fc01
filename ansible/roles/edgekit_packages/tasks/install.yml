---
- name: Refresh the package lists
  ansible.builtin.apt:
    update_cache: true
    update_cache_retries: 2
  register: edgekit_packages_refresh
  changed_when: false
  failed_when: false  # one dead source should not stop what the others have
  when: not ansible_check_mode

- name: Ask apt what it has
  ansible.builtin.command:
    argv: "{{ ['apt-cache', 'policy', '--'] + edgekit_packages_missing }}"
  environment:
    LC_ALL: C
  register: edgekit_packages_policy
  changed_when: false
  check_mode: false

- name: Install packages
  ansible.builtin.apt:
    name: "{{ edgekit_packages_available }}"
    install_recommends: false
    lock_timeout: 300  # a new image updates itself at its first boot
  when: edgekit_packages_available | length > 0 and not ansible_check_mode

# Without fresh lists, and perhaps without python3-apt, the apt module cannot tell.
- name: Name the packages that would be installed
  ansible.builtin.debug:
    msg: "Would install: {{ edgekit_packages_due | join(', ') }}."
  vars:
    edgekit_packages_due: "{{ edgekit_packages_missing | select('in', edgekit_packages_available + edgekit_packages_needed) | list }}"
  changed_when: true
  when: ansible_check_mode and edgekit_packages_due | length > 0
  tags: [note]

- name: Stop where apt lacks a needed package
  ansible.builtin.fail:
    msg: >-
      apt does not have {{ edgekit_packages_unavailable | select('in', edgekit_packages_needed) | join(', ') }}, for
      the profile {{ edgekit_board.name }}. Check the board's network and apt sources, or use
      --offline (edgekit_offline) to go without. {{ edgekit_packages_refresh.msg | default('') }}
  when:
    - not ansible_check_mode
    - edgekit_packages_unavailable | select('in', edgekit_packages_needed) | list | length > 0

- name: Name the packages that apt lacks
  ansible.builtin.debug:
    msg: >-
      apt does not have {{ edgekit_packages_unavailable | join(', ') }}, so the targets that need them
      will not run.
  when: not ansible_check_mode and edgekit_packages_unavailable | length > 0
  tags: [note]
