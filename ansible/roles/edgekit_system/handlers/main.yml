---
- name: Restart the journal
  ansible.builtin.systemd:
    name: systemd-journald
    state: restarted
