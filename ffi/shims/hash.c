// SPDX-License-Identifier: MIT OR GPL-2.0
/* The kernel's hash functions, for fingerprints and RSA's paddings. They never see a private key. */
#include <crypto/blake2s.h>
#include <crypto/sha1.h>
#include <crypto/sha2.h>
#include <linux/unaligned.h>

#include "../tinkey.h"
#include "shims.h"

void tinkey_fingerprint(u8 algorithm, const u8 *number, size_t len, u8 *out)
{
	struct blake2s_ctx ctx;

	blake2s_init(&ctx, TINKEY_FINGERPRINT_SIZE);
	blake2s_update(&ctx, &algorithm, 1);
	blake2s_update(&ctx, number, len);
	blake2s_final(&ctx, out);
}

/* The library has no SHA-512/t, which is SHA-512 from another state (FIPS 180-4, section 5.3.6). */
static void sha512t_init(struct sha512_ctx *ctx, const char *name)
{
	u8 state[SHA512_DIGEST_SIZE];

	sha512_init(ctx);
	for (int i = 0; i < 8; i++)
		ctx->ctx.state.h[i] ^= 0xa5a5a5a5a5a5a5a5;
	sha512_update(ctx, name, strlen(name));
	sha512_final(ctx, state);
	sha512_init(ctx);
	for (int i = 0; i < 8; i++)
		ctx->ctx.state.h[i] = get_unaligned_be64(&state[8 * i]);
}

#define DIGEST(name, init, ...)					\
	do {							\
		struct name##_ctx ctx;				\
								\
		init(&ctx, ##__VA_ARGS__);			\
		name##_update(&ctx, first, first_len);		\
		name##_update(&ctx, second, second_len);	\
		name##_final(&ctx, out);			\
	} while (0)

void tinkey_digest(u8 hash, const u8 *first, size_t first_len, const u8 *second, size_t second_len,
		   u8 *out)
{
	switch (hash) {
	case TINKEY_HASH_SHA1:
		DIGEST(sha1, sha1_init);
		break;
	case TINKEY_HASH_SHA224:
		DIGEST(sha224, sha224_init);
		break;
	case TINKEY_HASH_SHA256:
		DIGEST(sha256, sha256_init);
		break;
	case TINKEY_HASH_SHA384:
		DIGEST(sha384, sha384_init);
		break;
	case TINKEY_HASH_SHA512:
		DIGEST(sha512, sha512_init);
		break;
	case TINKEY_HASH_SHA512_224:
		DIGEST(sha512, sha512t_init, "SHA-512/224");
		break;
	case TINKEY_HASH_SHA512_256:
		DIGEST(sha512, sha512t_init, "SHA-512/256");
		break;
	}
}
