---
- name: Check the metrics settings
  ansible.builtin.assert:
    that:
      - edgekit_metrics_address is match('.+:[0-9]+$')
      - edgekit_account_token | string | length > 0
      - "'${' not in edgekit_account_token | string"
    fail_msg: >-
      edgekit_metrics_address must be HOST:PORT, such as 0.0.0.0:9464, and needs an
      edgekit_metrics_token. Export any ${NAME} that the token holds.
    quiet: true
  when: edgekit_metrics_address != ''

- name: List the board's groups
  ansible.builtin.getent:
    database: group

- name: Give the service user its groups
  ansible.builtin.user:
    name: "{{ edgekit_user }}"
    groups: "{{ edgekit_groups | select('in', ansible_facts.getent_group) | list }}"
    append: true
  register: edgekit_account_entry
  notify: Restart the user's services

# In check mode, an account that does not exist yet has no home.
- name: Set the account up
  when: edgekit_account_entry.home is defined
  block:
    - name: Read the login's keys
      ansible.builtin.command:
        argv: [sh, -c, 'test ! -e "$HOME/.ssh/authorized_keys" || cat "$HOME/.ssh/authorized_keys"']
      become: false
      register: edgekit_account_login_keys
      changed_when: false
      check_mode: false
      when: edgekit_user != edgekit_login and edgekit_authorized_keys | length == 0

    - name: Authorize keys
      ansible.builtin.include_tasks: keys.yml
      vars:
        edgekit_account_keys: >-
          {{ (edgekit_authorized_keys + edgekit_account_login_keys.stdout_lines | default([]))
             | map('trim') | select | reject('match', '#') | list }}
      when: edgekit_account_keys | length > 0

    - name: Keep the metrics settings
      ansible.builtin.include_tasks: metrics.yml
      when: edgekit_metrics_address != ''

- name: Start the user's services at boot
  ansible.builtin.command:
    argv: [loginctl, enable-linger, "{{ edgekit_user }}"]
    creates: /var/lib/systemd/linger/{{ edgekit_user }}
  when: edgekit_systemd.stat.exists
