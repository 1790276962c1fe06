#!/bin/sh
# Makes the files in this directory as operators' recipes do, with OpenSSL 3 and keytool.
# The keys protect nothing. Every password is "changeit".
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
rm -f ./*.pem ./*.p12
pass=pass:changeit

# An authority and a certificate for node1. The files' names say what is unusual.
authority() { name=$1; shift; openssl req -x509 -key "$work/ca.key" -days 36500 -subj /CN=ca -out "$name" "$@"; }
sign() { name=$1; shift; openssl x509 -req -in "$work/node.csr" -CA ca.pem -CAkey "$work/ca.key" -days 36500 -out "$name" "$@"; }
openssl genrsa -out "$work/ca.key" 2048
openssl ecparam -name prime256v1 -genkey -noout -out key.pem
openssl req -new -key key.pem -subj /CN=node1 -out "$work/node.csr"
authority ca.pem
authority ca-negative-serial.pem -set_serial -7
authority ca-sha1.pem -sha1
sign cert.pem -set_serial 1
sign cert-negative-serial.pem -set_serial -2
sign cert-sha1.pem -set_serial 3 -sha1
openssl x509 -in ca.pem -addtrust serverAuth -out ca-trusted.pem
openssl x509 -in ca.pem -addreject serverAuth -setalias ca -out ca-rejected.pem
openssl x509 -in ca.pem -addtrust emailProtection -out ca-for-email.pem

# The first is the default of OpenSSL 1.0, and the second is what guides to Kafka's PEM support use.
for scheme in PBE-MD5-DES PBE-SHA1-3DES PBE-SHA1-RC2-40; do
  openssl pkcs8 -topk8 -provider legacy -provider default -in key.pem -v1 $scheme -passout $pass -out key-$scheme.pem
done
openssl pkcs8 -topk8 -in key.pem -v2 des3 -v2prf hmacWithSHA1 -passout $pass -out key-pbes2-des3.pem
openssl pkcs8 -topk8 -in key.pem -passout $pass -out key-pbes2.pem
openssl ec -in key.pem -aes256 -passout $pass -out key-traditional.pem

bundle() { name=$1; shift; openssl pkcs12 -export -inkey key.pem -in cert.pem -certfile ca.pem -name node -passout $pass -out "$name" "$@"; }
bundle openssl3.p12
bundle openssl1.p12 -legacy
bundle no-mac.p12 -nomac
bundle no-mac-encrypted.p12 -nomac -certpbe AES-256-CBC
openssl pkcs12 -export -nokeys -in ca.pem -passout $pass -out trust-openssl.p12

tool() { keytool -J-XX:TieredStopAtLevel=1 "$@" -noprompt -storetype PKCS12 -storepass changeit; }
tool -importcert -alias ca -file ca.pem -keystore trust-keytool.p12
tool -importcert -alias ca -file ca.pem -keystore trust-no-mac.p12 \
  -J-Dkeystore.pkcs12.macAlgorithm=NONE -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE
# Kafka's own recipe imports the authority into the key store too. Java 8 wrote the older ciphers.
cp openssl3.p12 keytool.p12
tool -importcert -alias ca -file ca.pem -keystore keytool.p12
cp openssl1.p12 two-keys.p12
tool -genkeypair -alias other -keyalg EC -dname CN=other -validity 36500 -keystore two-keys.p12 -J-Dkeystore.pkcs12.legacy
# Without -keyalg, keytool made DSA keys until Java 13.
tool -genkeypair -alias node -keyalg DSA -keysize 1024 -dname CN=node1 -validity 36500 -keystore dsa.p12
