"""Tests of the contexts that make a value a password. VALUE stands for a generated one."""

import random

import pytest

from stream_gate.sensitive.redaction import redact_texts
from stream_gate.sensitive.scanner import ScannerConfig
from stream_gate.sensitive.text_buffer import TextBuffer
from tests.support.sensitive import generate_chosen_password, generate_random_password

SCANNER = ScannerConfig().get_scanner()
CONTEXTS = {
    "label": [
        "Password: VALUE",
        "- **Admin password:** `VALUE`",
        "Password (staging): VALUE",
        "Password:\n\n```\nVALUE\n```",
        "## Password\nVALUE\n",
        "<b>Password:</b> VALUE<br>",
        "\x1b[1mPassword:\x1b[0m \x1b[32mVALUE\x1b[0m",
        "user: ada, pw: VALUE",
        "Administratorkennwort: VALUE",
        "Mot de passe\xa0: VALUE",
        "Contraseña: VALUE",
        "Hasło: VALUE",
        "Şifre: VALUE",
        "ПАРОЛЬ: VALUE",
        "数据库密码：VALUE，请勿外传",
        "パスワード：VALUE",
        "비밀번호: VALUE",
        "كلمة المرور: VALUE",
        "पासवर्ड: VALUE",
        "Mật khẩu: VALUE",
        "รหัสผ่าน: VALUE",
    ],
    "prose": [
        "The password for the guest network is VALUE.",
        "I changed the password to VALUE, so tell the others.",
        "Das Passwort für den Drucker lautet VALUE.",
        "Le mot de passe du serveur est « VALUE ».",
        "A senha do banco é VALUE",
        "Пароль от сервера — VALUE",
        "管理员的密码是VALUE。",
        "初期パスワードは「VALUE」です。",
        "초기 비밀번호는 VALUE입니다.",
    ],
    "table": [
        "| Host | User | Password |\n|---|---|---|\n| Wiki | ada | VALUE |\n| Mail | bo | VALUE |",
        "||Host||Passwort||Notiz||\n|mail|VALUE|neu|",
        "| Host | mail |\n| Password | VALUE |",
        "host,user,password,port\nmail,ada,VALUE,25\nwiki,bo,VALUE,80",
        "Utilisateur;Mot de passe\nada;VALUE",
        "账号\t密码\nada\tVALUE",
        "USER    INITIAL PASSWORD   ROLE\nada     VALUE   admin",
        "<tr><th>User</th><th>Password</th></tr>\n<tr><td>ada</td><td>VALUE</td></tr>",
    ],
    "command": [
        "mysql -h db -u app -pVALUE orders",
        "docker login -u deploy \\\n  -p VALUE registry.corp.test",
        "sshpass -p 'VALUE' ssh ada@build",
        "curl -u deploy:VALUE https://ci.corp.test/job",
        "redis-cli -h cache -a VALUE ping",
        "ldapsearch -x -D cn=admin -w VALUE",
        "sqlcmd -S db -U sa -P VALUE",
        "smbclient //files/share -U ada%VALUE",
        "backup --password=VALUE --all",
        "keytool -list -storepass VALUE",
        "openssl rsa -in a.pem -passin pass:VALUE",
        "echo 'ada:VALUE' | sudo chpasswd",
        "sqlplus app/VALUE@//db:1521/orders",
        "htpasswd -b users ada VALUE",
        "net user ada VALUE /add",
        'ConvertTo-SecureString "VALUE" -AsPlainText',
        "PGPASSWORD=VALUE psql -h db",
    ],
    "SQL": [
        "CREATE USER 'app'@'%' IDENTIFIED BY 'VALUE';",
        "alter user app identified by VALUE;",
        "ALTER ROLE app WITH ENCRYPTED PASSWORD 'VALUE';",
        "CREATE LOGIN app WITH PASSWORD = N'VALUE';",
        "SET PASSWORD FOR app = 'VALUE';",
        "INSERT INTO users (login, password) values ('ada', 'VALUE'), ('bo', 'VALUE');",
    ],
    "file": [
        "machine files.corp.test login ada password VALUE",
        "db.corp.test:5432:orders:app:VALUE",
        "DB_PASS=VALUE",
        "requirepass VALUE",
        '{"dbPassword": "VALUE", "port": 5432}',
        "- name: DB_PASSWORD\n  value: VALUE",
        "password: >-\n  VALUE",
        "<password>VALUE</password>",
        '<add key="Password" value="VALUE" />',
        "define('DB_PASSWORD', 'VALUE');",
        'variable "db_password" {\n  type = string\n  default = "VALUE"\n}',
        'network={\n  psk="VALUE"\n}',
        "Server=db;User Id=app;Password=VALUE;Encrypt=true",
        "postgres://app:VALUE@db:5432/orders",
        "kind: Secret\nstringData:\n  username: ada\n  smtp: VALUE\n",
        'source.setPassword("VALUE");',
    ],
    "account": [
        "Log in with ada / VALUE and open the dashboard.",
        "Use VALUE as the password.",
        'client.login("ada", "VALUE")',
    ],
}


def redact_text(text):
    return redact_texts(SCANNER, [text])[0]


@pytest.mark.parametrize(
    "template", [text for texts in CONTEXTS.values() for text in texts], ids=ascii
)
@pytest.mark.parametrize("password", ["Harbour" + "2031!", "q7Lx" + "Vz2mKw9RbT"])
def test_only_the_password_is_redacted(template, password):
    assert redact_text(template.replace("VALUE", password)) == template.replace("VALUE", "[secret]")


@pytest.mark.parametrize("kind", sorted(CONTEXTS.keys() - {"account"}))
@pytest.mark.parametrize(
    ("generate_password", "min_recall"),
    [(generate_random_password, 0.95), (generate_chosen_password, 0.8)],
)
def test_generated_passwords_are_found(kind, generate_password, min_recall):
    rng = random.Random(kind)
    texts = [template.replace("VALUE", generate_password(rng)) for template in CONTEXTS[kind] * 20]
    assert len(SCANNER.find_sensitive_rows(TextBuffer.from_texts(texts))) >= min_recall * len(texts)


@pytest.mark.parametrize(
    "placeholder",
    [
        "<password>",
        "${DB_PASSWORD}",
        "$DB_PASSWORD",
        "********",
        "changeme",
        "YOUR_PASSWORD",
        "[secret]",
    ],
)
def test_a_placeholder_is_not_a_password(placeholder):
    texts = [text.replace("VALUE", placeholder) for texts in CONTEXTS.values() for text in texts]
    assert [texts[row] for row in SCANNER.find_sensitive_rows(TextBuffer.from_texts(texts))] == []


@pytest.mark.parametrize(
    "text",
    [
        "Your password is wrong! A password is case-sensitive, and is hashed with Argon2id.",
        "Passwords must have 12-64 characters, as NIST SP800-63B and ISO27001 advise.",
        "Password: required\nPasswort: mindestens acht Zeichen\n密码：至少8位",
        "The password is stored in 1Password, or in /etc/app/db01.conf on Windows10 hosts.",
        "Reset your password at https://id.corp.test/reset?step=2 or write to help2@corp.test.",
        "password_file: secrets2024.txt\npassword_min_length: 12\npasswordEncoder: bcrypt10",
        "def login(user: str, password: str): self.password = hash_password(password)",
        "password = form.cleaned_data['password1']; user.password = newPassword",
        '{"password": "Enter your password", "pwd": null, "pass": true}',
        "| User | Password |\n|---|---|\n| ada | see the vault |\n| bo | required |",
        "| Option | Type |\n|---|---|\n| password | string |\n| timeout | int32 |",
        "mysql -u root -p orders; mkdir -p build/out2; docker run -p 8080:80 -u 1000:1000 web",
        "sqlcmd -S %DB_HOST% -U %DB_USER% -P %DB_PASSWORD%",
        "The fault was identified by Okonkwo, and all 1200 tests pass: 100%.",
        "kind: Secret\nmetadata:\n  name: db\n---\nkind: ConfigMap\ndata:\n  mode: fast2024\n",
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_text_about_passwords_has_no_findings(text):
    assert redact_text(text) == text


@pytest.mark.parametrize("key", ["PWD", "Password"])
def test_a_plain_word_in_a_connection_string_is_a_password(key):
    assert redact_text(f"DSN=orders;UID=ada;{key}=sesame;") == f"DSN=orders;UID=ada;{key}=[secret];"
