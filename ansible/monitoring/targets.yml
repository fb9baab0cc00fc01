---
# ansible-playbook -i inventory.yaml ansible/monitoring/targets.yml -e edgekit_prometheus=FOLDER
- name: Write Prometheus' files for the boards that serve metrics
  hosts: all
  gather_facts: false
  tasks:
    - name: Describe each board
      ansible.builtin.set_fact:
        edgekit_scrape:
          token: >-
            {{ edgekit_metrics_token | string | expandvars
               if '${' in edgekit_metrics_token | string else edgekit_metrics_token | string }}
          target:
            targets: ["{{ '[%s]' % edgekit_host if ':' in edgekit_host else edgekit_host }}:{{ edgekit_port }}"]
            labels:
              instance: "{{ inventory_hostname }}"
      vars:
        edgekit_host: "{{ ansible_host | default(inventory_hostname) }}"
        edgekit_port: "{{ edgekit_metrics_address.split(':') | last }}"
      when: edgekit_metrics_address | default('') != ''

    - name: Write the files on this machine  # noqa: run-once[task]
      delegate_to: localhost
      become: false
      run_once: true
      vars:
        edgekit_boards: >-
          {{ ansible_play_hosts | map('extract', hostvars) | selectattr('edgekit_scrape', 'defined')
             | map(attribute='edgekit_scrape') | list }}
        edgekit_tokens: "{{ edgekit_boards | map(attribute='token') | unique(case_sensitive=true) | list }}"
      block:
        - name: Check that one job can scrape them
          ansible.builtin.assert:
            that:
              - edgekit_prometheus | default('') is abs
              - edgekit_tokens | length == 1
              - "'${' not in edgekit_tokens[0] | string"
            fail_msg: >-
              Give -e edgekit_prometheus=ABSOLUTE_FOLDER, and choose (with --limit) boards that have
              an edgekit_metrics_address and share one edgekit_metrics_token. Export any ${NAME}
              that the token holds.
            quiet: true

        - name: Make the folder
          ansible.builtin.file:
            path: "{{ edgekit_prometheus }}"
            state: directory
            mode: "0755"

        - name: Copy the configuration and the rules, unless the folder has its own
          ansible.builtin.copy:
            src: "{{ item }}"
            dest: "{{ edgekit_prometheus }}/{{ item }}"
            force: false
            mode: "0644"
          loop: [prometheus.yml, alerts.yml]

        - name: List the boards
          ansible.builtin.copy:
            content: "{{ edgekit_boards | map(attribute='target') | list | to_nice_json }}\n"
            dest: "{{ edgekit_prometheus }}/boards.json"
            mode: "0644"

        - name: Write the token
          ansible.builtin.copy:
            content: "{{ edgekit_tokens[0] }}\n"
            dest: "{{ edgekit_prometheus }}/token"
            mode: "0600"
          no_log: true
