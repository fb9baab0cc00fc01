---
# A running user manager keeps its old groups, and hands them to the service.
- name: Restart the user's services
  ansible.builtin.command:
    argv: [systemctl, try-restart, "user@{{ edgekit_account_entry.uid }}.service"]
  changed_when: true
  when: edgekit_systemd.stat.exists and not ansible_check_mode
