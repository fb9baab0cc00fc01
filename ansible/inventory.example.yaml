---
# Copy this to inventory.yaml, beside your recipes. Provisioning and deploys both read it.
all:
  vars:
    ansible_user: admin
  children:
    doors:
      vars:
        edgekit_source: csi:0
        edgekit_sinks:
          - mqtt: mqtts://cam:${MQTT_PASSWORD}@broker.example/doors
      hosts:
        front:
          ansible_host: 192.0.2.10
        back:
          ansible_host: 192.0.2.11
          edgekit_source: /dev/video0
    yard:
      hosts:
        xavier:
          ansible_host: 192.0.2.20
          edgekit_user: vision
          edgekit_power_mode: MODE_30W_ALL
          edgekit_metrics_address: 0.0.0.0:9464
          edgekit_metrics_token: ${METRICS_TOKEN}
