//! The table of algorithms. `docs/adding-an-algorithm.md` says how to extend it.

use crate::descriptor::{hex, CoefficientA, Descriptor, Parameters, Sha2, Shape, Signing};
use tinkey_abi::uses;

/// RSA, in either layout of its private part. [`crate::rsa`] has its sizes.
pub const RSA: Descriptor = Descriptor {
    name: "rsa",
    title: "RSA",
    oid: "1.2.840.113549.1.1.1",
    signing: Some(Signing::Rsa),
    decrypts: true,
    derives: false,
    other_uses: 0,
    ssh: Some("ssh-rsa"),
    is_weak: false,
    in_arena: true,
};

/// A type of secret key. [`crate::secret`] has its sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    /// AES with a key of 128 bits.
    Aes128,
    /// AES with a key of 256 bits.
    Aes256,
    /// HMAC, with any of its hashes.
    Hmac,
}

const AES128: Descriptor = Descriptor {
    name: "aes128",
    title: "AES-128",
    oid: "2.16.840.1.101.3.4.1",
    signing: None,
    decrypts: true,
    derives: false,
    other_uses: uses::ENCRYPT | uses::MAC | uses::WRAP | uses::UNWRAP,
    ssh: None,
    is_weak: false,
    in_arena: false,
};
const AES256: Descriptor = Descriptor { name: "aes256", title: "AES-256", ..AES128 };
const HMAC: Descriptor = Descriptor {
    name: "hmac",
    title: "HMAC",
    oid: "1.2.840.113549.2",
    decrypts: false,
    other_uses: uses::MAC,
    ..AES128
};

impl Secret {
    /// Every type, in the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Aes128, Self::Aes256, Self::Hmac];

    /// What such keys are called, and what they can do.
    pub const fn descriptor(self) -> &'static Descriptor {
        match self {
            Self::Aes128 => &AES128,
            Self::Aes256 => &AES256,
            Self::Hmac => &HMAC,
        }
    }
}

impl From<Secret> for Algorithm {
    fn from(secret: Secret) -> Self {
        match secret {
            Secret::Aes128 => Self::Aes128,
            Secret::Aes256 => Self::Aes256,
            Secret::Hmac => Self::Hmac,
        }
    }
}

/// A parameter set of ML-DSA (FIPS 204) or of ML-KEM (FIPS 203). [`crate::lattice`] has its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lattice {
    /// ML-DSA-44.
    MlDsa44,
    /// ML-DSA-65.
    MlDsa65,
    /// ML-DSA-87.
    MlDsa87,
    /// ML-KEM-768.
    MlKem768,
    /// ML-KEM-1024.
    MlKem1024,
}

const MLDSA44: Descriptor = Descriptor {
    name: "mldsa44",
    title: "ML-DSA-44",
    oid: "2.16.840.1.101.3.4.3.17",
    signing: Some(Signing::MlDsa),
    decrypts: false,
    derives: false,
    other_uses: 0,
    ssh: None,
    is_weak: false,
    in_arena: false,
};
const MLDSA65: Descriptor =
    Descriptor { name: "mldsa65", title: "ML-DSA-65", oid: "2.16.840.1.101.3.4.3.18", ..MLDSA44 };
const MLDSA87: Descriptor =
    Descriptor { name: "mldsa87", title: "ML-DSA-87", oid: "2.16.840.1.101.3.4.3.19", ..MLDSA44 };
const MLKEM768: Descriptor = Descriptor {
    name: "mlkem768",
    title: "ML-KEM-768",
    oid: "2.16.840.1.101.3.4.4.2",
    signing: None,
    other_uses: uses::DERIVE,
    ..MLDSA44
};
const MLKEM1024: Descriptor = Descriptor {
    name: "mlkem1024",
    title: "ML-KEM-1024",
    oid: "2.16.840.1.101.3.4.4.3",
    ..MLKEM768
};

impl Lattice {
    /// Every parameter set, in the order of their numbers.
    pub const ALL: [Self; 5] =
        [Self::MlDsa44, Self::MlDsa65, Self::MlDsa87, Self::MlKem768, Self::MlKem1024];

    /// What such keys are called, and what they can do.
    pub const fn descriptor(self) -> &'static Descriptor {
        match self {
            Self::MlDsa44 => &MLDSA44,
            Self::MlDsa65 => &MLDSA65,
            Self::MlDsa87 => &MLDSA87,
            Self::MlKem768 => &MLKEM768,
            Self::MlKem1024 => &MLKEM1024,
        }
    }
}

impl From<Lattice> for Algorithm {
    fn from(lattice: Lattice) -> Self {
        match lattice {
            Lattice::MlDsa44 => Self::MlDsa44,
            Lattice::MlDsa65 => Self::MlDsa65,
            Lattice::MlDsa87 => Self::MlDsa87,
            Lattice::MlKem768 => Self::MlKem768,
            Lattice::MlKem1024 => Self::MlKem1024,
        }
    }
}

/// Declares [`Curve`] and [`Algorithm`] from one list, so that neither can lack a curve.
macro_rules! curves {
    ($($(#[$doc:meta])* $curve:ident = $byte:literal, $descriptor:expr, $parameters:expr;)*) => {
        /// A curve, together with the way its keys are used.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Curve {
            $($(#[$doc])* $curve,)*
        }

        /// What a key is, and how its two parts are laid out. The number is stored in key files.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Algorithm {
            /// RSA. The private part is p, q, dp, dq and qinv, each little-endian in
            /// [`prime_width`](crate::rsa::PublicKey::prime_width) bytes.
            RsaCrt = 1,
            /// RSA. The private part is d, little-endian in
            /// [`modulus_width`](crate::rsa::PublicKey::modulus_width) bytes.
            RsaPlain = 2,
            $($(#[$doc])* $curve = $byte,)*
            /// [`Secret::Aes128`].
            Aes128 = 10,
            /// [`Secret::Aes256`].
            Aes256 = 11,
            /// [`Secret::Hmac`].
            Hmac = 12,
            /// [`Lattice::MlDsa44`].
            MlDsa44 = 13,
            /// [`Lattice::MlDsa65`].
            MlDsa65 = 14,
            /// [`Lattice::MlDsa87`].
            MlDsa87 = 15,
            /// [`Lattice::MlKem768`].
            MlKem768 = 16,
            /// [`Lattice::MlKem1024`].
            MlKem1024 = 17,
        }

        impl Curve {
            /// Every curve, in the order of their numbers.
            pub const ALL: [Self; [$($byte),*].len()] = [$(Self::$curve),*];

            /// What keys on this curve are called, and what they can do.
            pub const fn descriptor(self) -> &'static Descriptor {
                match self {
                    $(Self::$curve => const { &$descriptor },)*
                }
            }

            /// The curve's equation and constants.
            pub const fn parameters(self) -> &'static Parameters {
                match self {
                    $(Self::$curve => const { &$parameters },)*
                }
            }
        }

        impl Algorithm {
            /// The algorithm with this number, if there is one.
            pub const fn from_byte(byte: u8) -> Option<Self> {
                match byte {
                    1 => Some(Self::RsaCrt),
                    2 => Some(Self::RsaPlain),
                    $($byte => Some(Self::$curve),)*
                    10 => Some(Self::Aes128),
                    11 => Some(Self::Aes256),
                    12 => Some(Self::Hmac),
                    13 => Some(Self::MlDsa44),
                    14 => Some(Self::MlDsa65),
                    15 => Some(Self::MlDsa87),
                    16 => Some(Self::MlKem768),
                    17 => Some(Self::MlKem1024),
                    _ => None,
                }
            }

            /// Which kind of key this is.
            pub const fn family(self) -> Family {
                match self {
                    Self::RsaCrt => Family::RsaCrt,
                    Self::RsaPlain => Family::RsaPlain,
                    $(Self::$curve => Family::Curve(Curve::$curve),)*
                    Self::Aes128 => Family::Secret(Secret::Aes128),
                    Self::Aes256 => Family::Secret(Secret::Aes256),
                    Self::Hmac => Family::Secret(Secret::Hmac),
                    Self::MlDsa44 => Family::Lattice(Lattice::MlDsa44),
                    Self::MlDsa65 => Family::Lattice(Lattice::MlDsa65),
                    Self::MlDsa87 => Family::Lattice(Lattice::MlDsa87),
                    Self::MlKem768 => Family::Lattice(Lattice::MlKem768),
                    Self::MlKem1024 => Family::Lattice(Lattice::MlKem1024),
                }
            }
        }

        impl From<Curve> for Algorithm {
            fn from(curve: Curve) -> Self {
                match curve {
                    $(Curve::$curve => Self::$curve,)*
                }
            }
        }
    };
}

/// The [`Algorithm`]s, with those together whose keys are laid out alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// [`Algorithm::RsaCrt`].
    RsaCrt,
    /// [`Algorithm::RsaPlain`].
    RsaPlain,
    /// The public part is a [`Point`](crate::curve::Point), and the private part is as
    /// [`Curve::private_len`] says.
    Curve(Curve),
    /// Both parts are as [`crate::secret`] says.
    Secret(Secret),
    /// Both parts are as [`crate::lattice`] says.
    Lattice(Lattice),
}

impl Algorithm {
    /// What such keys are called, and what they can do.
    pub const fn descriptor(self) -> &'static Descriptor {
        match self.family() {
            Family::RsaCrt | Family::RsaPlain => &RSA,
            Family::Curve(curve) => curve.descriptor(),
            Family::Secret(secret) => secret.descriptor(),
            Family::Lattice(lattice) => lattice.descriptor(),
        }
    }

    /// The curve, if keys of this algorithm are on one.
    pub const fn curve(self) -> Option<Curve> {
        match self.family() {
            Family::RsaCrt | Family::RsaPlain | Family::Secret(_) | Family::Lattice(_) => None,
            Family::Curve(curve) => Some(curve),
        }
    }
}

const PRIME_25519: [u8; 32] =
    hex("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed");
const ORDER_25519: [u8; 32] =
    hex("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed");

// A new curve goes at the end: its place in this list is hashed into ECDSA's nonces.
curves! {
    /// NIST P-256, for ECDSA and ECDH.
    P256 = 3,
    Descriptor {
        name: "p256",
        title: "P-256",
        oid: "1.2.840.10045.3.1.7",
        signing: Some(Signing::Ecdsa { hash: Sha2::Sha256, tls: Some(0x0403), low_s: false }),
        decrypts: false,
        derives: true,
        other_uses: 0,
        ssh: Some("ecdsa-sha2-nistp256"),
        is_weak: false,
        in_arena: true,
    },
    Parameters {
        shape: Shape::Weierstrass(CoefficientA::MinusThree),
        field_size: &hex::<32>("ffffffff00000001000000000000000000000000ffffffffffffffffffffffff"),
        order: &hex::<32>("ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551"),
        coefficient: &hex::<32>("5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b"),
        base: [
            &hex::<32>("6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"),
            &hex::<32>("4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5"),
        ],
    };

    /// NIST P-384, for ECDSA and ECDH.
    P384 = 4,
    Descriptor {
        name: "p384",
        title: "P-384",
        oid: "1.3.132.0.34",
        signing: Some(Signing::Ecdsa { hash: Sha2::Sha384, tls: Some(0x0503), low_s: false }),
        decrypts: false,
        derives: true,
        other_uses: 0,
        ssh: Some("ecdsa-sha2-nistp384"),
        is_weak: false,
        in_arena: true,
    },
    Parameters {
        shape: Shape::Weierstrass(CoefficientA::MinusThree),
        field_size: &hex::<48>(
            "fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffe\
             ffffffff0000000000000000ffffffff",
        ),
        order: &hex::<48>(
            "ffffffffffffffffffffffffffffffffffffffffffffffffc7634d81f4372ddf\
             581a0db248b0a77aecec196accc52973",
        ),
        coefficient: &hex::<48>(
            "b3312fa7e23ee7e4988e056be3f82d19181d9c6efe8141120314088f5013875a\
             c656398d8a2ed19d2a85c8edd3ec2aef",
        ),
        base: [
            &hex::<48>(
                "aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b9859f741e082542a38\
                 5502f25dbf55296c3a545e3872760ab7",
            ),
            &hex::<48>(
                "3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147ce9da3113b5f0b8c0\
                 0a60b1ce1d7e819d7a431d7c90ea0e5f",
            ),
        ],
    };

    /// Ed25519 signatures (RFC 8032).
    Ed25519 = 5,
    Descriptor {
        name: "ed25519",
        title: "Ed25519",
        oid: "1.3.101.112",
        signing: Some(Signing::Ed25519),
        decrypts: false,
        derives: false,
        other_uses: 0,
        ssh: Some("ssh-ed25519"),
        is_weak: false,
        in_arena: true,
    },
    Parameters {
        shape: Shape::Edwards25519,
        field_size: &PRIME_25519,
        order: &ORDER_25519,
        coefficient: &hex::<32>("52036cee2b6ffe738cc740797779e89800700a4d4141d8ab75eb4dca135978a3"),
        base: [
            &hex::<32>("216936d3cd6e53fec0a4e231fdd6dc5c692cc7609525a7b2c9562d608f25d51a"),
            &hex::<32>("6666666666666666666666666666666666666666666666666666666666666658"),
        ],
    };

    /// X25519 key agreement (RFC 7748).
    X25519 = 6,
    Descriptor {
        name: "x25519",
        title: "X25519",
        oid: "1.3.101.110",
        signing: None,
        decrypts: false,
        derives: true,
        other_uses: 0,
        ssh: None,
        is_weak: false,
        in_arena: true,
    },
    Parameters {
        shape: Shape::Montgomery25519,
        field_size: &PRIME_25519,
        order: &ORDER_25519,
        coefficient: &hex::<32>("1db41"),
        base: [&hex::<32>("9"), &[]],
    };

    /// NIST K-163 (sect163k1), for ECDH. Too small for new keys.
    K163 = 7,
    Descriptor {
        name: "k163",
        title: "K-163",
        oid: "1.3.132.0.1",
        signing: None,
        decrypts: false,
        derives: true,
        other_uses: 0,
        ssh: None,
        is_weak: true,
        in_arena: false,
    },
    Parameters {
        shape: Shape::Koblitz163,
        field_size: &hex::<21>("80000000000000000000000000000000000000000"),
        order: &hex::<21>("4000000000000000000020108a2e0cc0d99f8a5ef"),
        coefficient: &hex::<21>("1"),
        base: [
            &hex::<21>("2fe13c0537bbc11acaa07d793de4e6d5e5c94eee8"),
            &hex::<21>("289070fb05d38ff58321f2e800536d538ccdaa3d9"),
        ],
    };

    /// NIST P-521, for ECDSA and ECDH.
    P521 = 8,
    Descriptor {
        name: "p521",
        title: "P-521",
        oid: "1.3.132.0.35",
        signing: Some(Signing::Ecdsa { hash: Sha2::Sha512, tls: Some(0x0603), low_s: false }),
        decrypts: false,
        derives: true,
        other_uses: 0,
        ssh: Some("ecdsa-sha2-nistp521"),
        is_weak: false,
        in_arena: false,
    },
    Parameters {
        shape: Shape::Weierstrass(CoefficientA::MinusThree),
        field_size: &hex::<66>(
            "01ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
             ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
        ),
        order: &hex::<66>(
            "01ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff\
             fa51868783bf2f966b7fcc0148f709a5d03bb5c9b8899c47aebb6fb71e91386409",
        ),
        coefficient: &hex::<66>(
            "0051953eb9618e1c9a1f929a21a0b68540eea2da725b99b315f3b8b489918ef109\
             e156193951ec7e937b1652c0bd3bb1bf073573df883d2c34f1ef451fd46b503f00",
        ),
        base: [
            &hex::<66>(
                "00c6858e06b70404e9cd9e3ecb662395b4429c648139053fb521f828af606b4d3d\
                 baa14b5e77efe75928fe1dc127a2ffa8de3348b3c1856a429bf97e7e31c2e5bd66",
            ),
            &hex::<66>(
                "011839296a789a3bc0045c8a5fb42c7d1bd998f54449579b446817afbd17273e66\
                 2c97ee72995ef42640c550b9013fad0761353c7086a272c24088be94769fd16650",
            ),
        ],
    };

    /// SEC 2's secp256k1, for ECDSA and ECDH.
    Secp256k1 = 9,
    Descriptor {
        name: "secp256k1",
        title: "secp256k1",
        oid: "1.3.132.0.10",
        signing: Some(Signing::Ecdsa { hash: Sha2::Sha256, tls: None, low_s: true }),
        decrypts: false,
        derives: true,
        other_uses: 0,
        ssh: None,
        is_weak: false,
        in_arena: false,
    },
    Parameters {
        shape: Shape::Weierstrass(CoefficientA::Zero),
        field_size: &hex::<32>("fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f"),
        order: &hex::<32>("fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141"),
        coefficient: &hex::<32>("7"),
        base: [
            &hex::<32>("79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"),
            &hex::<32>("483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8"),
        ],
    };
}
