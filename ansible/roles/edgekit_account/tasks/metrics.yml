---
- name: Make the folder for the metrics settings
  ansible.builtin.file:
    path: "{{ edgekit_account_entry.home }}/.config/edgekit"
    state: directory
    owner: "{{ edgekit_user }}"
    group: "{{ edgekit_account_entry.group }}"
    mode: "0700"

- name: Write the metrics address and token
  ansible.builtin.copy:
    content: "{{ {'address': edgekit_metrics_address, 'token': edgekit_account_token | string} | to_nice_json }}\n"
    dest: "{{ edgekit_account_entry.home }}/.config/edgekit/metrics.json"
    owner: "{{ edgekit_user }}"
    group: "{{ edgekit_account_entry.group }}"
    mode: "0600"
  no_log: true
  register: edgekit_account_metrics_file

- name: Say when the metrics settings apply  # noqa: no-handler
  ansible.builtin.debug:
    msg: A service that is already running takes the new metrics settings when it next starts.
  when: edgekit_account_metrics_file is changed
  tags: [note]
