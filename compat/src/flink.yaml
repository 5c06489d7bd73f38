jobmanager.memory.process.size: 768m
taskmanager.memory.process.size: 1024m
# Flink replaces a bind host of "localhost" with every interface.
jobmanager.bind-host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
rest.bind-address: 127.0.0.1
taskmanager.host: localhost
rest.bind-port: 0
yarn.heartbeat.interval: 1
# A busy machine must not look like a lost process.
heartbeat.timeout: 400 s
pekko.ask.timeout: 400 s
