---
dependencies:
  - role: edgekit
