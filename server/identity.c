#include "server/identity.h"

#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PREFIX "sha256:"
#define PREFIX_SIZE (sizeof PREFIX - 1)
#define DIGITS ((size_t)2 * SHA256_DIGEST_LENGTH)

rp_status rp_openssl_failure(rp_code code, const char *what) {
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return rp_fail(code, "%s%s%s", what, reason ? ": " : "", reason ? reason : "");
}

rp_fingerprint rp_fingerprint_of(const EVP_PKEY *key) {
    rp_fingerprint result = {""};
    uint8_t *encoded = NULL;
    int size = key ? i2d_PUBKEY(key, &encoded) : 0;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (size > 0 && SHA256(encoded, (size_t)size, digest)) {
        char *next = stpcpy(result.text, PREFIX);
        for (size_t i = 0; i < sizeof digest; i++) {
            next += snprintf(next, 3, "%02x", digest[i]);
        }
    }
    OPENSSL_free(encoded);
    return result;
}

rp_status rp_fingerprint_parse(const char *text, size_t size, rp_fingerprint *out_fingerprint) {
    size_t skipped =
        size > PREFIX_SIZE && !strncasecmp(text, PREFIX, PREFIX_SIZE) ? PREFIX_SIZE : 0;
    bool valid = size - skipped == DIGITS;
    *out_fingerprint = (rp_fingerprint){PREFIX};
    for (size_t i = 0; valid && i < DIGITS; i++) {
        valid = isxdigit((uint8_t)text[skipped + i]);
        out_fingerprint->text[PREFIX_SIZE + i] = (char)tolower((uint8_t)text[skipped + i]);
    }
    return valid ? RP_OK
                 : rp_fail(RP_INVALID_ARGUMENT,
                           "a fingerprint is \"" PREFIX "\" and 64 hexadecimal digits");
}

/* Without it, OpenSSL would ask on the terminal. */
static int give_no_passphrase(char *buffer, int size, int writing, void *context) {
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

static bool parse_key(BIO *text, rp_identity *identity) {
    identity->key = PEM_read_bio_PrivateKey(text, NULL, give_no_passphrase, NULL);
    identity->fingerprint = rp_fingerprint_of(identity->key);
    return *identity->fingerprint.text;
}

static bool parse_certificates(BIO *text, rp_identity *identity) {
    identity->chain = sk_X509_new_null();
    for (X509 *next; identity->chain && (next = PEM_read_bio_X509(text, NULL, NULL, NULL));) {
        if (!sk_X509_push(identity->chain, next)) {
            X509_free(next);
            return false;
        }
    }
    identity->certificate = sk_X509_shift(identity->chain);
    return identity->certificate && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
}

static rp_status read_pem(const char *path, const char *kind, bool (*parse)(BIO *, rp_identity *),
                          rp_identity *identity) {
    rp_writer content = {0};
    rp_status status = rp_file_read(path, &content);
    BIO *text = status ? NULL : BIO_new_mem_buf(content.data, (int)content.size);
    if (!status && (!text || !parse(text, identity))) {
        status = rp_fail(RP_CORRUPT, "%s does not hold %s in PEM", path, kind);
    }
    ERR_clear_error();
    BIO_free(text);
    if (content.data) {
        OPENSSL_cleanse(content.data, content.size);
    }
    rp_writer_release(&content);
    return status;
}

static bool sign_for_itself(rp_identity *identity) {
    X509 *certificate = identity->certificate = X509_new();
    X509_NAME *name = certificate ? X509_get_subject_name(certificate) : NULL;
    return name && X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"reprise", -1, -1,
                                      0) &&
           X509_set_issuer_name(certificate, name) &&
           ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "20000101000000Z") &&
           ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
           X509_set_pubkey(certificate, identity->key) &&
           X509_sign(certificate, identity->key, NULL);
}

static rp_status read_key(const char *path, rp_identity *out_identity) {
    *out_identity = (rp_identity){0};
    return read_pem(path, "a private key without a passphrase", parse_key, out_identity);
}

rp_status rp_identity_load(const char *key_path, const char *certificate_path,
                           rp_identity *out_identity) {
    RP_TRY(read_key(key_path, out_identity));
    if (!certificate_path) {
        return sign_for_itself(out_identity)
                   ? RP_OK
                   : rp_status_prefix(rp_openssl_failure(RP_UNSUPPORTED, "the key cannot sign"),
                                      "%s", key_path);
    }
    RP_TRY(read_pem(certificate_path, "certificates", parse_certificates, out_identity));
    if (!X509_check_private_key(out_identity->certificate, out_identity->key)) {
        ERR_clear_error();
        return rp_fail(RP_INVALID_ARGUMENT, "%s is not the key of %s", key_path, certificate_path);
    }
    return RP_OK;
}

void rp_identity_release(rp_identity *identity) {
    EVP_PKEY_free(identity->key);
    X509_free(identity->certificate);
    sk_X509_pop_free(identity->chain, X509_free);
    *identity = (rp_identity){0};
}

rp_status rp_key_fingerprint(const char *path, rp_fingerprint *out_fingerprint) {
    RP_REQUIRE(path);
    RP_REQUIRE(out_fingerprint);
    rp_identity identity;
    rp_status status = read_key(path, &identity);
    *out_fingerprint = identity.fingerprint;
    rp_identity_release(&identity);
    return status;
}

/* The draft has mode 0600 from its first moment, and a link never replaces a file. */
static rp_status write_new_file(const char *path, const EVP_PKEY *key) {
    char *draft = NULL;
    if (asprintf(&draft, "%s.XXXXXX", path) < 0) {
        return rp_out_of_memory();
    }
    int descriptor = mkostemp(draft, O_CLOEXEC);
    BIO *file = descriptor >= 0 ? BIO_new_fd(descriptor, BIO_NOCLOSE) : NULL;
    bool written = file && PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) &&
                   fsync(descriptor) == 0 && link(draft, path) == 0;
    rp_status status =
        written ? RP_OK : rp_fail(RP_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
    BIO_free(file);
    if (descriptor >= 0) {
        close(descriptor);
        unlink(draft);
    }
    free(draft);
    return status;
}

rp_status rp_key_generate(const char *path, rp_fingerprint *out_fingerprint) {
    RP_REQUIRE(path);
    RP_REQUIRE(out_fingerprint);
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    if (!key) {
        return rp_openssl_failure(RP_UNSUPPORTED, "cannot make an Ed25519 key");
    }
    *out_fingerprint = rp_fingerprint_of(key);
    rp_status status = write_new_file(path, key);
    EVP_PKEY_free(key);
    return status;
}
