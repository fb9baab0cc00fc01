---
# A deploy takes ${NAME} from the environment. Left as it is, that text would be the token.
edgekit_account_token: >-
  {{ edgekit_metrics_token | string | expandvars
     if '${' in edgekit_metrics_token | string else edgekit_metrics_token }}
