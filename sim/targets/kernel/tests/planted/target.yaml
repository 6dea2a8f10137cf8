modules: [planted bug=none]
connect: echo "connect $VERBSTORM_SERVER_ADDR" >/sys/module/planted/parameters/command
io: "true"
reconnect: "true"
disconnect: echo disconnect >/sys/module/planted/parameters/command
is_up: read -r up </sys/module/planted/parameters/connected && [ "$up" = Y ]
