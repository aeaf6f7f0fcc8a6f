# Adds the user's authorities to the system's, before the first download may meet one at a proxy.
bundle=/etc/kelson/trust-bundle.crt update=update-ca-certificates
if [ -d /etc/pki/ca-trust/source/anchors ]; then
  copy=/etc/pki/ca-trust/source/anchors/kelson.crt update=update-ca-trust
elif [ -w /usr/local/share/ca-certificates ]; then
  copy=/usr/local/share/ca-certificates/kelson.crt
else
  # Flatcar, whose /usr is read-only.
  copy=/etc/ssl/certs/kelson.pem
fi
cp $bundle $copy && $update >/dev/null
