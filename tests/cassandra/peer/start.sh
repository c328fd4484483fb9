#!/usr/bin/env bash
# Runs Apache Cassandra 5.0.9 in the foreground, on loopback. Needs JDK 17 and Maven.
#
#   start.sh DIRECTORY [CQL_PORT]
#
# DIRECTORY keeps the libraries (fetched once) and the data. Set COMMITLOG_SYNC=batch to sync each write.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: start.sh DIRECTORY [CQL_PORT]}"
cd "$1"
port=${2:-9042}
storage_port=$((port + 1))

if [ ! -d lib ]; then
  mvn -q -B -f "$here/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$PWD/lib.partial"
  mv lib.partial lib
fi

cat > cassandra.yaml <<YAML
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
commitlog_sync: ${COMMITLOG_SYNC:-periodic}
seed_provider: [{class_name: org.apache.cassandra.locator.SimpleSeedProvider, parameters: [{seeds: "127.0.0.1:$storage_port"}]}]
listen_address: 127.0.0.1
rpc_address: 127.0.0.1
storage_port: $storage_port
native_transport_port: $port
auto_snapshot: false
${MORE_YAML:-}
YAML
if [ "${COMMITLOG_SYNC:-periodic}" = periodic ]; then echo "commitlog_sync_period: 10s" >> cassandra.yaml; fi

cat > logback.xml <<'XML'
<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%level %msg%n</pattern></encoder></appender>
  <logger name="org.apache.cassandra.transport" level="INFO"/>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>
XML

flags=()
for package in java.base/{jdk.internal.{misc,ref,util},sun.nio.ch,java.lang.ref} \
  java.management.rmi/com.sun.jmx.remote.internal.rmi java.rmi/sun.rmi.{registry,server} \
  java.sql/java.sql jdk.unsupported/sun.misc; do
  flags+=(--add-exports "$package=ALL-UNNAMED")
done
for package in java.base/{java.{io,nio,math,lang,lang.module,lang.reflect,util,util.concurrent,util.concurrent.atomic},sun.nio.ch} \
  java.base/jdk.internal.{loader,ref,reflect,math,module,util.jar} jdk.management/com.sun.management.internal; do
  flags+=(--add-opens "$package=ALL-UNNAMED")
done

exec java -Xms2G -Xmx2G -javaagent:lib/jamm-0.4.0.jar "${flags[@]}" -cp 'lib/*' \
  -Djdk.attach.allowAttachSelf=true -Dio.netty.tryReflectionSetAccessible=true -Duser.timezone=UTC \
  -Dlogback.configurationFile="$PWD/logback.xml" -Dcassandra-foreground=yes \
  -Dcassandra.config="file://$PWD/cassandra.yaml" -Dcassandra.storagedir="$PWD/data" \
  -Dcassandra.skip_wait_for_gossip_to_settle=0 ${JVM_FLAGS:-} org.apache.cassandra.service.CassandraDaemon
