# Asks a member, under the cluster's CA, for a link to the agent in the state.
download() {
  for member in $members; do
    url=$(get --noproxy '*' --cacert /etc/kelson/ca.crt --resolve "$service:$member" \
      "https://$service$route/$hash") || { echo "(member $member)"; continue; }
    get -o "$1" "$url" || { echo '(S3)'; return 1; }
    return
  done
  return 1
}
