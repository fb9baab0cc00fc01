---
# Raw commands until Python is known to serve: a module would die with a syntax error.
- name: Ask for the login and the Python version
  ansible.builtin.raw: >-
    echo "edgekit-login $(id -un) python $({{ edgekit_python | quote }} -V 2>&1 | cut -d ' ' -f 2)"
  become: false
  register: edgekit_greeting
  changed_when: false
  check_mode: false

- name: Keep the answers
  ansible.builtin.set_fact:
    edgekit_login: "{{ edgekit_answers[0] }}"
    edgekit_python_version: "{{ edgekit_answers[1] }}"
  vars:
    edgekit_answers: "{{ edgekit_greeting.stdout | regex_findall(edgekit_login_pattern) | last | list }}"

# Ansible leaves sudo out only if it knows that the login is root, and a minimal image has none.
- name: Name a root login that only the SSH config gave
  ansible.builtin.set_fact:
    ansible_user: root
  when: edgekit_login == 'root' and ansible_user | default('', true) == ''

- name: Stop where Python is too old for this Ansible
  ansible.builtin.fail:
    msg: >-
      The board has Python {{ edgekit_python_version }}, and ansible-core {{ ansible_version.full }}
      needs {{ edgekit_oldest_python }}. Use ansible-core 2.16, as `edgekit provision` does by itself.
  when: edgekit_python_version != '' and edgekit_python_version is version(edgekit_oldest_python, '<')
  tags: [old_python]

- name: Stop where Python is missing and may not be installed
  ansible.builtin.fail:
    msg: >-
      The board has no {{ edgekit_python }}. Correct ansible_python_interpreter, or provision it
      with a network and without --check, which installs python3.
  when:
    - edgekit_python_version == ''
    - ansible_check_mode or edgekit_offline | bool or edgekit_python != '/usr/bin/python3'

- name: Install Python
  ansible.builtin.raw: >-
    apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy python3 python3-apt
  when: edgekit_python_version == ''
  changed_when: true

- name: Look for systemd
  ansible.builtin.stat:
    path: /run/systemd/system
  register: edgekit_systemd

- name: Say what is lost without systemd
  ansible.builtin.debug:
    msg: systemd is not running, so linger is left off and a deploy will not survive a reboot.
  when: not edgekit_systemd.stat.exists
  tags: [note]

- name: Read the device tree
  ansible.builtin.command:
    argv: [sh, -c, 'test ! -e "$0" || base64 -w 0 "$0"', "{{ edgekit_device_tree }}"]
  register: edgekit_compatible
  changed_when: false
  check_mode: false

- name: Choose the profile
  ansible.builtin.set_fact:
    edgekit_board: >-
      {{ edgekit_profile | edgekit_profile(
           edgekit_profiles_folder, edgekit_compatible.stdout | b64decode, inventory_dir | default('.', true)) }}
