# Reads the agent from the state with the instance's role. The request is signed here, because
# curl's own SigV4 does not satisfy S3 before 7.87.
metadata=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-$metadata}
endpoint=${AWS_ENDPOINT_URL_S3:-$AWS_ENDPOINT_URL}
[ -z "$endpoint" ] || bucket_url=${endpoint%/}/$bucket
imds() { path=$1; shift; get --noproxy '*' "$@" "${metadata%/}/latest/$path"; }
roles() { imds "meta-data/iam/security-credentials/$1" -H "X-aws-ec2-metadata-token: $token"; }
field() { echo "$keys" | sed -n "s/.*\"$1\" *: *\"\([^\"]*\)\".*/\1/p"; }
digest() { openssl dgst -sha256 "$@" | sed 's/.* //'; }
# Prints the headers of a GET of $1. A key is in openssl's arguments for an instant, which is before
# the machine runs anything of the cluster's.
sign() {
  target=${1#*://} now=$(date -u +%Y%m%dT%H%M%SZ) key="key:AWS4$(field SecretAccessKey)"
  scope=${now%T*}/$region/s3/aws4_request names='host;x-amz-content-sha256;x-amz-date;x-amz-security-token'
  headers=$(printf 'host:%s\nx-amz-content-sha256:UNSIGNED-PAYLOAD\nx-amz-date:%s\nx-amz-security-token:%s' \
    "${target%%/*}" "$now" "$(field Token)")
  request=$(printf 'GET\n/%s\n\n%s\n\n%s\nUNSIGNED-PAYLOAD' "${target#*/}" "$headers" "$names" | digest)
  for text in "${now%T*}" "$region" s3 aws4_request "$(printf 'AWS4-HMAC-SHA256\n%s\n%s\n%s' "$now" "$scope" "$request")"; do
    key=hexkey:$(printf %s "$text" | digest -mac HMAC -macopt "$key")
  done
  printf '%s\nauthorization:AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s\n' \
    "$headers" "$(field AccessKeyId)" "$scope" "$names" "${key#*:}"
}
download() {
  token=$(imds api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60') || return
  role=$(roles) && keys=$(roles "$role") || { echo 'the instance profile has no role'; return 1; }
  url=$bucket_url/$folder$hash
  sign "$url" | get -H @- -o "$1" "$url" || { echo "(s3:GetObject on $bucket as $role)"; return 1; }
}
