//! Published answers for the curves.

use crate::curves::{import, public_part};
use crate::keys::perform;
use tinkey_abi::operation::{DERIVE, EDDSA_SIGN};
use tinkey_core::curve::Curve;

fn bytes(digits: &str) -> Vec<u8> {
    hex::decode(digits).unwrap()
}

/// Imports `private` as published, and checks the public key and what `operation` makes of `input`.
fn check(curve: Curve, operation: u32, [private, public, input, output]: [&str; 4]) {
    let mut private = bytes(private);
    if curve.is_sec1() {
        private.reverse();
    }
    let wrapped = import(curve, &private, &[]).unwrap();
    assert_eq!(public_part(&wrapped), bytes(public));
    assert_eq!(perform(operation, &wrapped, &bytes(input)), Ok(bytes(output)));
}

/// NIST CAVP, KAS_ECC_CDH_PrimitiveTest.txt, count 0 of each curve.
#[test]
fn nist_ecdh() {
    let p256 = [
        "7d7dc5f71eb29ddaf80d6214632eeae03d9058af1fb6d22ed80badb62bc1a534",
        "04ead218590119e8876b29146ff89ca61770c4edbbf97d38ce385ed281d8a6b230\
         28af61281fd35e2fa7002523acc85a429cb06ee6648325389f59edfce1405141",
        "04700c48f77f56584c5cc632ca65640db91b6bacce3a4df6b42ce7cc838833d287\
         db71e509e3fd9b060ddb20ba5c51dcc5948d46fbf640dfe0441782cab85fa4ac",
        "46fc62106420ff012e54a434fbdd2d25ccc5852060561e68040dd7778997bd7b",
    ];
    check(Curve::P256, DERIVE, p256);
    let p384 = [
        "3cc3122a68f0d95027ad38c067916ba0eb8c38894d22e1b15618b6818a661774ad463b205da88cf699ab4d43c9cf98a1",
        "049803807f2f6d2fd966cdd0290bd410c0190352fbec7ff6247de1302df86f25d34fe4a97bef60cff548355c015dbb3e5f\
         ba26ca69ec2f5b5d9dad20cc9da711383a9dbe34ea3fa5a2af75b46502629ad54dd8b7d73a8abb06a3a3be47d650cc99",
        "04a7c76b970c3b5fe8b05d2838ae04ab47697b9eaf52e764592efda27fe7513272734466b400091adbf2d68c58e0c50066\
         ac68f19f2e1cb879aed43a9969b91a0839c4c38a49749b661efedf243451915ed0905a32b060992b468c64766fc8437a",
        "5f9d29dc5e31a163060356213669c8ce132e22f57c9a04f40ba7fcead493b457e5621e766c40a2e3d4d6a04b25e533f1",
    ];
    check(Curve::P384, DERIVE, p384);
    let p521 = [
        "017eecc07ab4b329068fba65e56a1f8890aa935e57134ae0ffcce802735151f4ea\
         c6564f6ee9974c5e6887a1fefee5743ae2241bfeb95d5ce31ddcb6f9edb4d6fc47",
        "0400602f9d0cf9e526b29e22381c203c48a886c2b0673033366314f1ffbcba240ba4\
         2f4ef38a76174635f91e6b4ed34275eb01c8467d05ca80315bf1a7bbd945f550a5\
         01b7c85f26f5d4b2d7355cf6b02117659943762b6d1db5ab4f1dbc44ce7b2946eb\
         6c7de342962893fd387d1b73d7a8672d1f236961170b7eb3579953ee5cdc88cd2d",
        "0400685a48e86c79f0f0875f7bc18d25eb5fc8c0b07e5da4f4370f3a949034085433\
         4b1e1b87fa395464c60626124a4e70d0f785601d37c09870ebf176666877a2046d\
         01ba52c56fc8776d9e8f5db4f0cc27636d0b741bbe05400697942e80b739884a83\
         bde99e0f6716939e632bc8986fa18dccd443a348b6c3e522497955a4f3c302f676",
        "005fc70477c3e63bc3954bd0df3ea0d1f41ee21746ed95fc5e1fdf90930d5e1366\
         72d72cc770742d1711c3c3a4c334a0ad9759436a4d3c5bf6e74b9578fac148c831",
    ];
    check(Curve::P521, DERIVE, p521);
}

/// The test vectors of BIP 47: the keys a0 and B0, and the shared secret S0. The points are given
/// compressed there.
#[test]
fn bip_47_ecdh() {
    let secp256k1 = [
        "8d6a8ecd8ee5e0042ad0cb56e3a971c760b5145c3917a8e7beaf0ed92d7a520c",
        "0453883a146a23f988e0f381a9507cbdb3e3130cd81b3ce26daf2af088724ce683\
         d1ffe48e6fd5f15899d231f0ca1626c38ff363bc861b1b05ba1b94c24ac1851f",
        "044ce8e3b04ea205ff49f529950616c3db615b1e37753858cc60c1ce64d17e2ad8\
         b008f2d9fbd6902479c9645d565dc0ef8a149ab41d4f600666aba9df29afd52c",
        "f5bb84706ee366052471e6139e6a9a969d586e5fe6471a9b96c3d8caefe86fef",
    ];
    check(Curve::Secp256k1, DERIVE, secp256k1);
}

/// RFC 6979, appendix A.2.8.
#[test]
fn rfc_6979_k163_key_pair() {
    let private: Vec<u8> =
        bytes("009a4d6792295a7f730fc3f2b49cbc0f62e862272f").into_iter().rev().collect();
    let public = bytes(
        "04079aee090db05ec252d5cb4452f356be198a4ff96f0782e29634ddc9a31ef40386e896baa18b53afa5a3",
    );
    assert_eq!(public_part(&import(Curve::K163, &private, &[]).unwrap()), public);
}

/// Section 6.1, and the iteration of section 5.2.
#[test]
fn rfc_7748() {
    let alice = [
        "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a",
        "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a",
        "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f",
        "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742",
    ];
    check(Curve::X25519, DERIVE, alice);
    let nine = [&[9][..], &[0; 31]].concat();
    let next = |(k, u): (Vec<u8>, Vec<u8>), _| {
        (perform(DERIVE, &import(Curve::X25519, &k, &[]).unwrap(), &u).unwrap(), k)
    };
    let (k, _) = (0..1000).fold((nine.clone(), nine), next);
    assert_eq!(k, bytes("684cf59ba83309552800ef566f2f4d3c1c3887c49360e3875f2eb94d99532c51"));
}

/// Section 7.1, tests 1 and 2.
#[test]
fn rfc_8032() {
    let first = [
        "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60",
        "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
        "",
        "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155\
         5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
    ];
    check(Curve::Ed25519, EDDSA_SIGN, first);
    let second = [
        "4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb",
        "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c",
        "72",
        "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da\
         085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00",
    ];
    check(Curve::Ed25519, EDDSA_SIGN, second);
}
