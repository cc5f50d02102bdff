#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process: runs the tests named in /tests, and powers off.
set -e
export PATH=/bin

prepare() {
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
}

# Only arm64 guests have disks.
mount_usr() {
    insmod /modules/virtio_blk.ko
    insmod /modules/squashfs.ko
    mkdir -p /home /run /usr
    mount -t squashfs -o ro /dev/vda /usr
    PATH=/usr/bin:/usr/sbin:/bin
}

# systemd becomes the first process, and runs this script again as its only service.
hand_over_to_systemd() {
    mkdir -p /etc/systemd/system /home /run /usr/local/bin /var/cache /var/lib /var/tmp
    echo root:x:0:0::/:/bin/sh > /etc/passwd
    echo root:x:0: > /etc/group
    touch /etc/machine-id /etc/os-release
    for target in sysinit basic multi-user; do
        printf '[Unit]\nDefaultDependencies=no\n' > /etc/systemd/system/$target.target
    done
    printf '%s\n' '[Service]' ExecStart=/init StandardOutput=tty PassEnvironment=HOTSPUR_GUEST IgnoreSIGPIPE=no \
        > /etc/systemd/system/tests.service
    exec /usr/lib/systemd/systemd --unit=tests.service --show-status=no --log-target=console --log-level=notice
}

if [ $$ = 1 ]; then
    prepare
    if [ -e /modules/virtio_blk.ko ]; then mount_usr; fi
    if [ -e /usr/lib/systemd/systemd ]; then hand_over_to_systemd; fi
fi

# The taint flags of an oops, a warning and a soft lockup.
harmed=$((128 | 512 | 16384))
if xargs e2e --color never --test-threads 1 --nocapture --include-ignored --exact < /tests; then
    if [ $(($(cat /proc/sys/kernel/tainted) & harmed)) = 0 ]; then echo "guest: passed"; else dmesg; fi
fi
if [ -n "$HOTSPUR_SAVE_REPLAYS" ]; then tar -c -C /replays/ -f /dev/vdb . && sync; fi
poweroff -f
