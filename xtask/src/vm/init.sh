#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process: runs the tests named in /tests, and powers off.
set -e
export PATH=/bin
/bin/busybox --install -s /bin

mkdir -p /dev /proc /sys /tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
# As an init system would. Until a controller is on, perf finds no cgroup below the root.
echo +cpu > /sys/fs/cgroup/cgroup.subtree_control
ip link set lo up
uname -sr

# The taint flags of an oops, a warning and a soft lockup.
harmed=$((128 | 512 | 16384))
if xargs e2e --color never --test-threads 1 --nocapture --include-ignored --exact < /tests; then
    if [ $(($(cat /proc/sys/kernel/tainted) & harmed)) = 0 ]; then echo "guest: passed"; else dmesg; fi
fi
poweroff -f
