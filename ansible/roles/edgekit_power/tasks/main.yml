---
# By name: the ids differ from board to board, and 0 is not always the fastest.
- name: Choose the power mode
  when: edgekit_power_mode != ''
  vars:
    edgekit_power_modes: >-
      {{ dict(edgekit_power_nvpmodel.stdout | regex_findall('(?m)^< *POWER_MODEL +ID=([0-9]+) +NAME=([^ >]+)')
              | map('reverse') | map('list')) }}
    edgekit_power_mode_line: "NV Power Mode: {{ edgekit_power_mode }}"
    edgekit_power_mode_is_due: "{{ edgekit_power_mode_line not in edgekit_power_nvpmodel.stdout_lines | map('trim') }}"
  block:
    - name: Read the power modes
      ansible.builtin.shell: grep POWER_MODEL /etc/nvpmodel.conf; nvpmodel -q; true
      register: edgekit_power_nvpmodel
      changed_when: false
      check_mode: false

    - name: Stop where the board lacks the mode
      ansible.builtin.fail:
        msg: >-
          The board has no power mode {{ edgekit_power_mode }}. /etc/nvpmodel.conf has:
          {{ edgekit_power_modes | join(', ') or 'none' }}. Set edgekit_power_mode to one, or to "" to
          leave it alone.
      when: edgekit_power_mode not in edgekit_power_modes

    # Some changes ask for a reboot. That is declined: a board may be in use.
    - name: Set the power mode
      ansible.builtin.shell:
        cmd: nvpmodel -m {{ edgekit_power_modes[edgekit_power_mode] | int }}; nvpmodel -q
        stdin: "no"
      register: edgekit_power_mode_set
      changed_when: edgekit_power_mode_line in edgekit_power_mode_set.stdout_lines | map('trim')
      when: edgekit_power_mode_is_due | bool

    - name: Name the mode that would be set
      ansible.builtin.debug:
        msg: Would set the power mode {{ edgekit_power_mode }}.
      changed_when: true
      when: ansible_check_mode and edgekit_power_mode_is_due | bool
      tags: [note]

    - name: Stop where the mode did not take
      ansible.builtin.fail:
        msg: >-
          nvpmodel did not switch to {{ edgekit_power_mode }}; it may need a reboot. Run
          `sudo nvpmodel -m {{ edgekit_power_modes[edgekit_power_mode] }}` on the board, and agree to it.
      when: not ansible_check_mode and edgekit_power_mode_is_due | bool and edgekit_power_mode_set is not changed
