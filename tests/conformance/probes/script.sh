#!/bin/sh
case $HTTP_X_PROBE in
  request) printf '%s %s %s' "$REQUEST_METHOD" "$REQUEST_URI" "$(printenv HTTP_X-NOTE)" ;;
  fail) echo "probe failed" >&2; exit 3 ;;
  log) echo "$(cat)" >&2 ;;
  sleep) echo asleep >&2; sleep "$(cat)"; echo awake >&2 ;;
  secret) printf '%s %s' "$(cat "$FISSILE_SECRETS_DIR/default/vault/key")" "$COLOUR" ;;
  parameter) printf '%s' "$HTTP_X_FISSION_PARAMS_USER_ID" ;;
  publish) curl -sS --noproxy '*' -H 'Content-Type: text/plain' -d fanned "$HTTP_X_FISSILE_PUBLISH_URL/$(cat)" ;;
  *) cat ;;
esac
