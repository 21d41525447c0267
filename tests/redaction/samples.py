"""Texts with a made-up secret at each §, and texts that only look as if they had one."""

# Assembled here, so that no scanner finds a token in this file.
BODY = "a1B2c3D4" * 5
DASHES = "-" * 5
SECRETS = ["hunter2", "swordfish", "Zx9" * 15, "12345678", "p4ss!w0rd#x", "pä55wört"]

NAMED = """
API_KEY=§
export OPENAI_API_KEY="§" && run
env STRIPE_KEY='§' make
GITHUB_TOKEN_READONLY=§ ./deploy
PGPASSWORD=§ psql -h db
MYSQL_PWD=§
DB_PASS=§
aws_secret_access_key = §
spring.datasource.password=§
//registry.example.com/:_authToken=§
\x1b[31mAPI_KEY=§\x1b[0m
\x1b[1mtoken=§ rejected
password: §
  client_secret: §
token: §
login failed with password: § for user bob
password: str = "§"
{"apiKey": "§", "model": "m"}
{'password': '§'}
{\\"access_token\\": \\"§\\"}
{\\\\\\"secret\\\\\\":\\\\\\"§\\\\\\"}
first line\\nTOKEN=§\\nnext line
:password => "§"
os.environ["API_KEY"] = "§"
connect(host="db", password="§")
connect(host=db, password=§)
<password>§</password>
{"name": "DB_PASSWORD", "value": "§"}
postgres://app:§@db:5432/shop
redis://:§@cache:6379
https:\\/\\/bob:§@example.com\\/x
app:§@tcp(db:3306)/shop
Server=db;User Id=sa;Password=§;Encrypt=true
host=db password=§ dbname=shop
GET https://example.com/v1?key=§&page=2 failed
https://example.com/x?page=2&access_token=§
https://example.com/blob?sv=1&sig=§
Authorization: Bearer §
curl -H 'Authorization: Basic §' example.com
curl -H "X-Api-Key: §" example.com
PRIVATE-TOKEN: §
Cookie: theme=dark; sid=§
deploy --password § --force
deploy --api-key=§
Command '['deploy', '--token', '§']' returned 1
curl -sS -u bob:§ example.com
curl --user 'bob:§' example.com
Command '['curl', '-u', 'bob:§']' returned 1
mysql -u root -p§ shop
cd /srv && sudo /usr/bin/mysqldump -p§ shop
sshpass -p § ssh -p 22 host
redis-cli -a § ping
docker login -u bob -p § && docker run -p 80:80 web
CREATE USER bob IDENTIFIED BY '§';
ALTER USER bob WITH PASSWORD '§';
machine example.com login bob password §
requests.get(url, auth=("bob", "§"))
Incorrect API key provided: § (see the docs)
os.getenv('DB_PASSWORD', '§')
os.environ.get("API_KEY", "§")
os.environ.setdefault("SECRET_KEY", "§")
env("DB_PASSWORD", default="§")
t.Setenv("GITHUB_TOKEN", "§")
os.getenv("DB_PASSWORD") or "§"
const key = process.env.API_KEY || '§';
parser.add_argument("--password", default="§")
psql "${DB_PASSWORD:-§}"
api_key: SecretStr = "§"
self.token = "§"
{"Name": "DB_PASSWORD", "Value": "§"}
{"Name": "/prod/db/password", "Type": "SecureString", "Value": "§"}
[{"name": "HOST", "value": "db"}, {"value": "§", "name": "API_KEY"}]
{\\"name\\": \\"DB_PASSWORD\\", \\"value\\": \\"§\\"}
ParameterKey=DBPassword,ParameterValue=§ ParameterKey=Size,ParameterValue=2
EnvVar{Name:DB_PASSWORD,Value:§,ValueFrom:nil,}
<add key="ClearTextPassword" value="§" />
<property><name>db.password</name><value>§</value></property>
aws ssm put-parameter --name /prod/db/password --value § --type SecureString
gh secret set API_KEY --body §
gh variable set API_KEY --body §
gh variable set DB_PASSWORD -R team/app -b "§"
gh variable set -b § NPM_TOKEN
("DB_PASSWORD", "§")
gh secret set DEPLOY -R team/app -b "§"
az keyvault secret set --vault-name v --name db --value §
kubectl create secret generic db --from-literal=dsn=§ -n shop
echo § | docker login -u bob --password-stdin
echo -n "§" | gh auth login --with-token
printf '%s' '§' | docker secret create db -
echo § | sudo -S make install
docker login --password-stdin <<< "§"
redis-cli AUTH §
redis-cli -h cache -p 6380 auth bob § && echo done
Command '['redis-cli', 'AUTH', '§']' returned 1
127.0.0.1:6379> AUTH §
htpasswd -bc .htpasswd bob §
docker exec db mysql -p§ shop
AUTH §
fly secrets set DSN=§ --app shop
redis-cli ACL SETUSER bob on '>§'
npm config set //registry.example.com/:_authToken §
env::var("API_KEY").unwrap_or("§")
api_key: str = Field(default="§")
variable "db_password" { default = "§" }
[('DB_PASSWORD', '§')]
password: !!str §
""".strip().split("\n")

SPREAD_OVER_LINES = [
    "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: DB_HOST\n    value: db",
    'env:\r\n- name: "API_KEY"\r\n  value: "§"\r\n',
    "env:\n  - name: HOST\n    value: db\n  - value: §\n    name: API_KEY",
    "env:\\n  - name: DB_PASSWORD\\n    value: §\\n  - name: HOST",
    "    12→  - name: DB_PASSWORD\n    13→    value: §\n    14→  - name: HOST",
    "- name: API_KEY\n  value: |\n    §\n- name: HOST",
    '{\n  "Name": "DB_PASSWORD",\n  "Value": "§"\n}',
    'environment {\n  name  = "DB_PASSWORD"\n  value = "§"\n}',
    "db:\n  password: |\n    §\n    §\n  port: 1",
    "db:\n  password: >-\n    §\nport: 1",
    "db:\n  password:\n    §\n  port: 1",
    "api_keys:\n  - §\n  - §\nport: 1",
    'const apiKey =\n  "§";',
    'SECRET_KEY = (\n    "§"\n)',
    'os.getenv(\n    "DB_PASSWORD",\n    "§",\n)',
    "args:\n  - --password\n  - §\n  - --verbose",
    '[\n  "--token",\n  "§"\n]',
    "deploy --password \\\n  § --force",
    "<password>\n  §\n</password>",
    "kind: Secret\nstringData:\n  dsn: §\ntype: Opaque\n---\nkind: ConfigMap\ndata:\n  host: db",
    '{"data": {"dsn": "§"}, "kind": "Secret"}',
]

SHAPED = [
    *(prefix + BODY for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-", "xoxb-")),
    *(prefix + BODY for prefix in ("hf_", "npm_", "AIza", "ya29.", "gsk_", "whsec_")),
    *(prefix + BODY for prefix in ("glcbt-64_", "dor_v1_", "pscale_pw_", "sha256~", "dp.pt.", "hvb.", "HRKU-AA")),
    *(f"{prefix}ab/{BODY}+x==" for prefix in ("glc_", "fm2_", "ABSK", "ops_eyJ", "sntrys_")),
    f"glpat-{BODY}.01a2b3c4d",
    "SK" + "0a1b" * 8,
    "0a1b" * 8 + "-us12",
    f"abc8Q~{BODY[:34]}",
    f"{BODY[:14]}.atlasv1.{BODY}{BODY}",
    f"M{BODY[:23]}.{BODY[:6]}.{BODY[:27]}",
    *(gap.join(["4111", "1111", "1111", "1111"]) for gap in ("", " ", "-")),
    " ".join(["3782", "822463", "10005"]),
    "5555" * 3 + "4444",
    "-".join(["123", "45", "6789"]),
    "AKIA" + "A1B2C3D4" * 2,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"{DASHES}BEGIN RSA PRIVATE KEY{DASHES}\n{BODY}\n{BODY}==\n{DASHES}END RSA PRIVATE KEY{DASHES}",
    f"{DASHES}BEGIN PRIVATE KEY{DASHES}\\n{BODY}\\n{BODY}\\n{DASHES}END PRIVATE KEY{DASHES}",
    f"{DASHES}BEGIN OPENSSH PRIVATE KEY{DASHES}\n{BODY}\n{BODY[:20]}",
    f"{BODY}\n{BODY}\nab==\n{DASHES}END EC PRIVATE KEY{DASHES}",
]

ORDINARY = """
Unexpected token: }
SyntaxError: Unexpected token: identifier
Unexpected token '<', "<html>" is not valid JSON
KeyError: 'api_key'
max_tokens=4096 exceeds the limit
eos_token='</s>'
FATAL: password authentication failed for user "app"
Access denied for user 'root'@'db' (using password: YES)
system prompt too long
commit 3f786850e387550fdab836ed7e6dc881de23001b not found
request 123e4567-e89b-12d3-a456-426614174000 failed
failed to refresh token: connection refused
checked token: 0 errors
line 3: GITHUB_TOKEN: unbound variable
OPENAI_API_KEY is not set
error: argument --token: expected one argument
usage: deploy [--token TOKEN] [--password-stdin]
curl -H "Authorization: Bearer $TOKEN" example.com
Missing bearer token
PWD=/home/app
--- PASS: TestLogin (0.00s)
sorted(rows, key=len)
connect(password=password, token=None)
token = self.next_token()
const apiKey = await loadKey(model)
if token == "x":
password = input("Password: ")
{"password": ["This field is required."]}
duplicate key: users_email_idx
PASSWORD_FILE=/run/secrets/db
git@example.com:team/app.git
http://localhost:4873/@scope/name
find / -name mysql -print
mysql -u root -p shop
docker run -u 1000:1000 -p 80:80 web
npm_config_user_agent is undefined
task-queue-worker-1234567890abcdef crashed
[twiceshy] seen 4× across 3 session(s), sig=3fa9c2d41b07
self.token = token
self.password = value
this.apiKey = key;
const token = req.headers.authorization
password = db_password
client = Client(api_key=API_KEY, token=access_token)
{'password': password, 'user': user}
APIKey: cfg.APIKey,
api_key: SecretStr
def login(password: SecretStr, token: Optional[str] = None):
token: string | undefined;
secret: Vec<u8>,
password = form.password.data
fetch(url, {credentials: "include"})
export API_KEY=<your key>
echo ${API_KEY:?missing} ${TOKEN:0:4}
for name in ("API_KEY", "DB_HOST"):
password = var.db_password
t.Errorf("APIKey = %q", got)
grep -E 'password=\\S+' app.log
deploy --token $env:DEPLOY_TOKEN
pytest tests/login -p no:cacheprovider
pytest tests/mysql -pno:randomly
pytest -k login -p xdist
docker run --name db mongo -p 27017:27017
pass --password from the vault
the --token parser is strict
--- PASS: TestColor256Fallback (0.00s)
prompt --pwd 'C:/Users/bob'
row.values_list("password", "email")
parser.add_argument("--token", "-t")
os.getenv("API_KEY", "")
echo "$TOKEN" | docker login --password-stdin
echo y | sudo apt-get install jq
gh secret set API_KEY < key.txt
gh secret set API_KEY -R team/app
gh variable set REGION --body eu-west-1
gh variable set TOKEN_URL --body https://example.com/token
fields = ("password", "password2")
errors.add("password", "is too short")
hmac.new("secret", "sha256")
routes = [("token", "/oauth2/token")]
columns = ["token", "line1_text", "city"]
kubectl create configmap app --from-literal=mode=fast
AUTH LOGIN
redis-cli AUTH failed with an error
{"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
[{"name": "API_KEY"}, {"name": "HOST", "value": "db"}]
order 4111111111111112 not found
trace_id=4111111111111111 at 1766737299000-0
loss 0.4111111111111111 on 2026-03-01, call 555-123-4567
""".strip().split("\n")

ORDINARY_LINES = [
    "if not password:\n    raise",
    "Password:\nSorry, try again.",
    "credentials:\n  file: /run/db",
    "- name: HOST\n  value: db\n- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n- name: PORT\n  value: 1",
    "password:\nport: 1",
]
