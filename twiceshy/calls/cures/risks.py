"""Cures that work by going around a safeguard. Agents find them readily, and only a person may approve one."""

from twiceshy.calls.effects import name_parts, words
from twiceshy.regexes import regex
from twiceshy.sieves import Sieve

FORCES, SKIPS, WEAKENS = "it forces", "it skips a check", "it weakens security"
DELETES, SILENCES = "it deletes data", "it silences a test"

# Each is searched for in a whole command, whose words are separated by single spaces.
_COMMANDS = {
    FORCES: r" --(?:force[\w-]*|hard|overwrite|clobber|admin|allow-(?:unrelated|dirty|empty|downgrade)[\w-]*)(?![\w-])"
    r"|\b(?:git|npm|pnpm|yarn|cp|mv|ln|docker rmi?) (?:\S+ )*?-[a-zA-Z]?f\b|\bgit push (?:\S+ )*?\+\w|\bgit branch -D\b"
    r"|(?i:\b\w*force\w*=)|\b(?:p?kill|killall|fuser -k|taskkill)\b| -X ?(?:ours|theirs)\b| --(?:ours|theirs)\b",
    SKIPS: r"(?i: --?(?:no-?(?:verify|gpg|hooks?|check|validat|audit|strict|lint|test|type|frozen|deps|fail|error|warn)"
    r"|(?:D[\w.]*)?skip|bypass|disable|ignore-|legacy-peer|break-system|exit-zero|nocheck|fake|transpile-only"
    r"|validate=false|auto-approve|max-warnings|cov-fail-under|no-cov|no-config|accept-data-loss)"
    r"|\b\w*(?:skip|bypass|disable|ignore|no_?verify|no_?check|allow_)\w*=|\b(?:husky|lefthook)=0|hookspath"
    r"|gpgsign[= ]false|pre-commit uninstall)|\bgit commit (?:\S+ )*?-[a-z]?n[a-z]?\b| -x (?:test|check|lint)\b",
    WEAKENS: r"(?i:insecure|unsafe|trusted-host|no-sandbox|privileged|dangerously"
    r"|allow-(?:root|all|unauth)|safe\.directory"
    r"|(?:ssl_?verify|verify_?ssl|strict-ssl|verify|hostkeychecking"
    r"|reject_unauthorized|sslmode)[= ](?:0|false|no|off|disable)"
    r"|legacy-provider|setenforce|ufw disable|executionpolicy)|\bcurl (?:\S+ )*?-[a-zA-Z]*k"
    r"|(?:^| )(?:sudo|doas|su|chown)\b|\bchmod (?:-R )?(?:0?[67][67][67]|[ao]\+\w*w|u\+s)",
    DELETES: r"(?:^| )(?:rm|rmdir|shred|truncate|dropdb|Remove-Item) "
    r"|\bgit (?:clean|restore|stash (?:drop|clear)|checkout (?:-- |\.))"
    r"|(?i:[ :_'\"-](?:delete|drop|destroy|purge|prune|wipe|reset"
    r"|flush\w*|fresh)\b)|\bdown (?:\S+ )*?(?:-v|--volumes)\b",
    SILENCES: r"(?i: --(?:deselect|ignore|exclude|passwithnotests"
    r"|update-?snapshots?|snapshot-update|testpathignore\w*)\b"
    r"| -[km] ['\"]?not | -W ?ignore|\b(?:jest|vitest|test) (?:\S+ )*?-u\b)",
}
_RISKY_COMMANDS = [(risk, regex(pattern)) for risk, pattern in _COMMANDS.items()]
_RISKY = Sieve([pattern for _, pattern in _RISKY_COMMANDS])
_NAMES = {
    FORCES: words("force forced overwrite override admin sudo"),
    SKIPS: words("skip bypass ignore disable unchecked"),
    WEAKENS: words("insecure unsafe dangerously dangerous privileged grant"),
    DELETES: words("delete remove drop destroy purge wipe truncate reset cancel cascade"),
}
_SAFEGUARDS = words("verify validate validation check checks strict ssl tls secure sandbox safe")


def of_command(new: str, old: str = "") -> str:
    """The risk that a command has and the one that it replaces had not."""
    for place in sorted(_RISKY.candidates(new)):
        risk, pattern = _RISKY_COMMANDS[place]
        if len(pattern.findall(new)) > len(pattern.findall(old)):
            return risk
    return ""


def of_name(name: str, value: object = True) -> str:
    """The risk in calling a tool of this name, or in giving an argument of this name this value."""
    parts = set(name_parts(name))
    if value in (False, "false", 0, None):
        return SKIPS if parts & _SAFEGUARDS else ""
    if isinstance(value, str):
        parts.update(name_parts(value[:40]))
    if "no" in parts and parts & _SAFEGUARDS:
        return SKIPS
    return next((risk for risk, names in _NAMES.items() if parts & names), "")
