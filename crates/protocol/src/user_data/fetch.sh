# Runs `download` until it yields the agent with the expected hash.
agent=/opt/kelson/bin/kelson-agent
case $(uname -m) in x86_64) hash=$x86_64 ;; aarch64) hash=$aarch64 ;; esac
get() { curl -fsS --connect-timeout 3 --speed-limit 1000 --speed-time 30 "$@"; }
verify() { echo "$hash  $1" | sha256sum -c --quiet; }
verify $agent >/dev/null 2>&1 && exit
if [ -z "$hash" ]; then
  echo "$mark fetch-agent blocked: the cluster has no agent for $(uname -m)"
  exec sleep infinity
fi
echo "$mark fetch-agent running"
until cause=$({ download $agent.part && verify $agent.part; } 2>&1); do
  # curl's timings differ at each attempt, and would fill the console.
  cause=$(echo "$cause" | sed 's/ after [0-9]* m[a-z]*//' | tr '\n' ' ')
  [ "$cause" = "$said" ] || echo "$mark fetch-agent failing: $cause"
  said=$cause
  sleep 1
done
chmod 755 $agent.part && mv $agent.part $agent
