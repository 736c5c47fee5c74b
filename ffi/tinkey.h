/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The ioctl ABI of /dev/tinkey. ffi/abi says the same in Rust, and docs/module.md explains it.
 *
 * Every argument starts with TINKEY_VERSION, has no padding, and has one layout for 32-bit and
 * 64-bit callers. Reserved fields must be zero on the way in.
 */
#ifndef TINKEY_H
#define TINKEY_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define TINKEY_VERSION		1

#define TINKEY_MAX_KEY		4096
#define TINKEY_MAX_INPUT	4096
#define TINKEY_MAX_MESSAGE	(64 << 20)
#define TINKEY_MAX_OUTPUT	4096
#define TINKEY_MAX_MLDSA_SIGNATURE 4627
#define TINKEY_MAX_TEXT		(16 << 20)
#define TINKEY_MAX_AAD		(1 << 20)
#define TINKEY_MAX_GCM_NONCE	1024
#define TINKEY_MAX_WRAPPED	4000
#define TINKEY_MAX_HMAC_KEY	1024
#define TINKEY_MAX_PRINCIPALS	16
#define TINKEY_MAX_REVOKED	1000000
#define TINKEY_MAX_CHALLENGE_SECONDS 3600

#define TINKEY_IOC_STATUS	_IOWR('T', 0xe0, struct tinkey_status)
#define TINKEY_IOC_UNLOCK	_IOW('T', 0xe1, struct tinkey_unlock)
#define TINKEY_IOC_LOCK		_IO('T', 0xe2)
#define TINKEY_IOC_REQUEST	_IOW('T', 0xe3, struct tinkey_request)
#define TINKEY_IOC_REWRAP	_IOW('T', 0xe4, struct tinkey_rewrap)
#define TINKEY_IOC_CPU_PATH	_IO('T', 0xe5)	/* returns TINKEY_CPU_PATH_* */
#define TINKEY_IOC_BREAKPOINT_USER _IO('T', 0xe6)	/* returns a thread from the argument on, or 0 */
#define TINKEY_IOC_OBSERVE	_IOWR('T', 0xe7, struct tinkey_observation)
#define TINKEY_IOC_REVOKE	_IOW('T', 0xe8, struct tinkey_revocations)
#define TINKEY_IOC_UNLOCK_STORE	_IOW('T', 0xe9, struct tinkey_unlock_store)
#define TINKEY_IOC_COUNTERS	_IOWR('T', 0xea, struct tinkey_counters)
#define TINKEY_IOC_CHALLENGE	_IOWR('T', 0xeb, struct tinkey_challenge)
#define TINKEY_IOC_ANSWER	_IOW('T', 0xec, struct tinkey_answer)

#define TINKEY_OPERATION_IMPORT		1
#define TINKEY_OPERATION_GENERATE	2
#define TINKEY_OPERATION_RSA_PRIVATE	3
#define TINKEY_OPERATION_ECDSA_SIGN	4
#define TINKEY_OPERATION_EDDSA_SIGN	5
#define TINKEY_OPERATION_DERIVE		6
#define TINKEY_OPERATION_IMPORT_WITH_POLICY	7
#define TINKEY_OPERATION_GENERATE_WITH_POLICY	8
#define TINKEY_OPERATION_RESTRICT	9
#define TINKEY_OPERATION_RSA_SIGN	10
#define TINKEY_OPERATION_RSA_DECRYPT	11
#define TINKEY_OPERATION_CHECK		12
#define TINKEY_OPERATION_ENCRYPT	13
#define TINKEY_OPERATION_DECRYPT	14
#define TINKEY_OPERATION_MAC		15
#define TINKEY_OPERATION_WRAP		16
#define TINKEY_OPERATION_UNWRAP		17
#define TINKEY_OPERATION_MLDSA_SIGN	18
#define TINKEY_OPERATION_DECAPSULATE	19

#define TINKEY_MODE_ECB			1
#define TINKEY_MODE_CBC			2
#define TINKEY_MODE_CTR			3
#define TINKEY_MODE_GCM			4

#define TINKEY_MAC_CMAC			1
#define TINKEY_MAC_HMAC_SHA256		2
#define TINKEY_MAC_HMAC_SHA384		3
#define TINKEY_MAC_HMAC_SHA512		4
#define TINKEY_MAC_AFTER_STATE		(1U << 0)
#define TINKEY_MAC_UNFINISHED		(1U << 1)
#define TINKEY_MAC_STATE_LEN		100
#define TINKEY_MAC_PART_UNIT		128

/* The first two bytes of a policy. docs/formats.md has the rest. */
#define TINKEY_USE_SIGN			(1U << 0)
#define TINKEY_USE_DECRYPT		(1U << 1)
#define TINKEY_USE_DERIVE		(1U << 2)
#define TINKEY_USE_ENCRYPT		(1U << 3)
#define TINKEY_USE_MAC			(1U << 4)
#define TINKEY_USE_WRAP			(1U << 5)
#define TINKEY_USE_UNWRAP		(1U << 6)
#define TINKEY_POLICY_AUDIT		(1U << 0)

#define TINKEY_HASH_SHA1		1
#define TINKEY_HASH_SHA224		2
#define TINKEY_HASH_SHA256		3
#define TINKEY_HASH_SHA384		4
#define TINKEY_HASH_SHA512		5
#define TINKEY_HASH_SHA512_224		6
#define TINKEY_HASH_SHA512_256		7

#define TINKEY_REFUSAL_USE		0
#define TINKEY_REFUSAL_USER		1
#define TINKEY_REFUSAL_EXPIRED		2
#define TINKEY_REFUSAL_REVOKED		3
#define TINKEY_REFUSAL_ENCODING		4
#define TINKEY_REFUSAL_WIDER		5
#define TINKEY_REFUSAL_PRIVILEGE	6

#define TINKEY_BACKEND_REGISTER		0
#define TINKEY_BACKEND_TSX		1
#define TINKEY_BACKEND_COPKER		2

#define TINKEY_CPU_PATH_BASELINE	0
#define TINKEY_CPU_PATH_SHA		3
#define TINKEY_CPU_PATH_VAES		1
#define TINKEY_CPU_PATH_AVX512		2

#define TINKEY_OBSTACLE_NO_RTM		1
#define TINKEY_OBSTACLE_TAA		2
#define TINKEY_OBSTACLE_NO_COMMIT	3
#define TINKEY_OBSTACLE_NOT_ENABLED	4
#define TINKEY_OBSTACLE_HYPERVISOR	5
#define TINKEY_OBSTACLE_SMT		6
#define TINKEY_OBSTACLE_NOT_WRITE_BACK	7

#define TINKEY_PROTECTION_LOG_GUARD		(1U << 0)
#define TINKEY_PROTECTION_BREAKPOINT_SLOTS	(1U << 1)
#define TINKEY_PROTECTION_NMI_SCRUB		(1U << 2)
#define TINKEY_PROTECTION_CPU_HOTPLUG		(1U << 3)
#define TINKEY_PROTECTION_SUSPEND_LOCK		(1U << 4)
#define TINKEY_PROTECTION_REBOOT_LOCK		(1U << 5)
#define TINKEY_PROTECTION_PEBS_GUARD		(1U << 6)
#define TINKEY_PROTECTION_CONSTANT_TIME		(1U << 7)
#define TINKEY_PROTECTION_SHALLOW_IDLE		(1U << 8)

/* The caller sets version and zeroes the rest. */
struct tinkey_status {
	__u32 version;
	__u32 unlocked;		/* 1 or 0 */
	__u32 cpus_online;
	__u32 cpus_with_key;
	__u32 protections;	/* TINKEY_PROTECTION_* */
	__u32 backends;		/* 1 << TINKEY_BACKEND_* */
	__u8 vault[16];		/* zeros while locked */
	__u64 abandoned_slices;	/* cut short by NMIs since the module was loaded */
	__u8 obstacles[4];	/* by backend: 0 or TINKEY_OBSTACLE_* */
	__u32 tsx_aborts[3];	/* conflict, capacity, other */
	__u64 tsx_commits;
	__u64 reserved[1];
};

struct tinkey_unlock {
	__u32 version;
	__u32 reserved;
	__u64 master_key;	/* the address of 32 bytes */
	__u8 vault[16];		/* the identifier that the master key must yield */
};

struct tinkey_revocations {
	__u32 version;
	__u32 count;
	__u64 fingerprints;	/* the address of 16 bytes for each, in the rising order of memcmp */
	__u64 reserved;
};

struct tinkey_unlock_store {
	struct tinkey_unlock unlock;
	struct tinkey_revocations revoked;
};

/* A point of P-256, big-endian. */
struct tinkey_point {
	__u8 x[32];
	__u8 y[32];
};

/* A master key, encrypted to the holder of a P-256 key. docs/formats.md says how. */
struct tinkey_slot {
	__u8 vault[16];
	struct tinkey_point point;
	__u8 ciphertext[32];
};

struct tinkey_challenge {
	__u32 version;
	__u32 seconds;		/* how long the module waits for the answer */
	struct tinkey_slot slot;
	__u8 x[32];		/* zeros on the way in; then the x of the point for the holder */
};

struct tinkey_answer {
	__u32 version;
	__u32 reserved;
	struct tinkey_slot slot;
	struct tinkey_point point;	/* the holder's x, with either of its two values of y */
	struct tinkey_revocations revoked;
};

/* The caller sets version and zeroes the rest. */
struct tinkey_counters {
	__u32 version;
	__u32 auditing;		/* 1 if the kernel's audit system is taking records */
	__u64 revoked_keys;
	__u64 requests;		/* since the module was loaded */
	__u64 errors;
	__u64 refusals[12];	/* by TINKEY_REFUSAL_* */
};

/* The ioctl returns the length of the output, which is written only on success. */
struct tinkey_request {
	__u32 version;
	__u32 operation;	/* TINKEY_OPERATION_* */
	__u32 backend;		/* TINKEY_BACKEND_* */
	__u32 key_len;
	__u32 input_len;
	__u32 output_len;	/* the room at output */
	__u64 key;		/* addresses */
	__u64 input;
	__u64 output;
	__u64 progress;		/* 0, or a __u32 that rises while a key is generated */
	__u64 reserved;
};

/* The ioctl returns the length of the output: the same key, under the new master key. */
struct tinkey_rewrap {
	__u32 version;
	__u32 backend;		/* TINKEY_BACKEND_* */
	__u32 key_len;
	__u32 output_len;	/* the room at output */
	__u64 key;		/* addresses */
	__u64 output;
	__u64 master_key;	/* 32 bytes: the unlocked vault's, as proof */
	__u64 new_master_key;	/* 32 bytes */
	__u8 new_vault[16];	/* the identifier that the new master key must yield */
	__u64 reserved;
};

/* What does not apply to the request's backend is zero. */
struct tinkey_readings {
	__u32 slices;
	__u32 longest_slice;	/* in nanoseconds */
	__u32 secret_begin;	/* the offsets in tinkey_slice between which registers may be secret */
	__u32 secret_end;
	__u32 sweeps;		/* of the reader, over the arena's stack */
	__u32 sightings;	/* sweeps that found anything but zeros */
	__u32 conflicts;	/* transactions that aborted because another CPU touched their memory */
	__u32 commits;
};

/* The ioctl performs the request on the caller's own CPU, and returns the length of its output. */
struct tinkey_observation {
	__u32 version;
	__u32 cpu_path;		/* for register: TINKEY_CPU_PATH_*, at most the one in use */
	__u32 reader_cpu;	/* for tsx: the CPU that reads the arena meanwhile */
	__u32 reserved;
	__u64 request;		/* the address of a struct tinkey_request */
	struct tinkey_readings readings;	/* zeros on the way in */
};

#endif
