#!/bin/sh
# Kafka's own tool, under the name that its distribution gives it.
exec "$(dirname "$0")/../../../scripts/cluster" kafka-tool ConsoleProducer "$@"
