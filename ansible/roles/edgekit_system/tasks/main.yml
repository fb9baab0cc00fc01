---
- name: Make the folder for journal settings
  ansible.builtin.file:
    path: /etc/systemd/journald.conf.d
    state: directory
    mode: "0755"

- name: Limit the journal
  ansible.builtin.copy:
    content: |
      # Written by edgekit's provisioning.
      [Journal]
      SystemMaxUse={{ edgekit_journal_mb | int }}M
      RuntimeMaxUse={{ [edgekit_journal_mb | int, 32] | min }}M
    dest: /etc/systemd/journald.conf.d/edgekit.conf
    mode: "0644"
  notify: Restart the journal

- name: Add swap for engine builds
  ansible.builtin.include_tasks: swap.yml
  when: edgekit_swap_mb | int > 0
