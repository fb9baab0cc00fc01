---
- name: Restart the journal
  ansible.builtin.systemd:
    name: systemd-journald
    state: restarted
  when: edgekit_systemd.stat.exists
