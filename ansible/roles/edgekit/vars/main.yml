---
edgekit_python: >-
  {{ ansible_python_interpreter
     if ansible_python_interpreter | default('auto') is not match('auto') else '/usr/bin/python3' }}
# The oldest Python that this ansible-core's modules run on. It rises every other release.
edgekit_oldest_python: >-
  3.{{ {16: 6, 17: 7}.get(ansible_version.minor, ansible_version.minor // 2 - 1) }}
edgekit_login_pattern: edgekit-login (\S+) python (\d+\.\d+)?
