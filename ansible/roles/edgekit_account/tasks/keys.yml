---
- name: Make the folder for keys
  ansible.builtin.file:
    path: "{{ edgekit_account_entry.home }}/.ssh"
    state: directory
    owner: "{{ edgekit_user }}"
    group: "{{ edgekit_account_entry.group }}"
    mode: "0700"

- name: Add the keys
  ansible.builtin.lineinfile:
    path: "{{ edgekit_account_entry.home }}/.ssh/authorized_keys"
    line: "{{ item }}"
    create: true
    owner: "{{ edgekit_user }}"
    group: "{{ edgekit_account_entry.group }}"
    mode: "0600"
  loop: "{{ edgekit_account_keys }}"
  loop_control:
    label: "{{ item.split() | last }}"
