# HBase with its own ZooKeeper. `deploy`, beside this file, sets HBASE_JARS and HBASE_DATA.
name: hbase
version: 2.6.4
description: ZooKeeper, an HBase master and region servers

resource: {cpus: 1, memory: 768}

configuration:
  env:
    HBASE_HEAP: 384m
    # A folder serves one machine. Several need an hdfs:// URL here.
    HBASE_ROOT: file://${HBASE_DATA}/hbase
  properties:
    # daemon.sh returns at once; the instance lives as long as the process in this file.
    heddle.pid-file: daemon.pid
    heddle.stop-command: bash conf/daemon.sh stop
    heddle.stop-grace-seconds: 60
  files:
    - {type: TEMPLATE, dest_file: daemon.sh, src_file: daemon.sh}
    - {type: TEMPLATE, dest_file: log4j.properties, src_file: log4j.properties}
    - type: HADOOP_XML
      dest_file: hbase-site.xml
      properties:
        hbase.cluster.distributed: true
        hbase.rootdir: ${HBASE_ROOT}
        hbase.tmp.dir: ${WORK_DIR}/tmp
        hbase.zookeeper.quorum: ${ZOOKEEPER_ADDRESS_CLIENT}
        hbase.unsafe.stream.capability.enforce: false
        hbase.wal.provider: filesystem
        # The web pages are not in the jars.
        hbase.master.info.port: -1
        hbase.regionserver.info.port: -1

components:
  - name: zookeeper
    number_of_containers: 1
    resource: {cpus: 1, memory: 256}
    launch_command: bash conf/daemon.sh start org.apache.zookeeper.server.ZooKeeperServerMain conf/zoo.cfg
    readiness_check: {type: PORT, properties: {port: "${PORT_CLIENT}"}}
    configuration:
      env: {HBASE_HEAP: 96m}
      properties:
        heddle.ports: client
        # Its data is on that host's disk.
        heddle.previous-host: require
      files:
        - type: PROPERTIES
          dest_file: zoo.cfg
          properties:
            dataDir: ${HBASE_DATA}/zookeeper
            clientPort: ${PORT_CLIENT}
            clientPortAddress: ${THIS_HOST}
            # Sessions last at most 20 ticks, which is how long a killed server goes unnoticed.
            tickTime: 1500
            admin.enableServer: false

  - name: master
    number_of_containers: 1
    dependencies: [zookeeper]
    launch_command: bash conf/daemon.sh start org.apache.hadoop.hbase.master.HMaster start
    # The master finishes starting only once a region server has joined, so an open port is all to wait for.
    readiness_check: {type: PORT, properties: {port: "${PORT_RPC}"}}
    configuration:
      properties:
        heddle.ports: rpc
        heddle.exported-files: hbase-site.xml
      files:
        - dest_file: hbase-site.xml
          properties:
            hbase.master.hostname: ${THIS_HOST}
            hbase.master.ipc.address: ${THIS_HOST}
            hbase.master.port: ${PORT_RPC}

  - name: regionserver
    number_of_containers: 1
    dependencies: [master]
    launch_command: bash conf/daemon.sh start org.apache.hadoop.hbase.regionserver.HRegionServer start
    readiness_check: {type: PORT, properties: {port: "${PORT_RPC}"}}
    configuration:
      properties:
        heddle.ports: rpc
      files:
        - dest_file: hbase-site.xml
          properties:
            hbase.unsafe.regionserver.hostname: ${THIS_HOST}
            hbase.regionserver.ipc.address: ${THIS_HOST}
            hbase.regionserver.port: ${PORT_RPC}

quicklinks:
  ZooKeeper: ${ZOOKEEPER_ADDRESS_CLIENT}
  Master: ${MASTER_ADDRESS_RPC}
