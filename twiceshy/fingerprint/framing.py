"""Rules for the words around a message, which depend on who printed it and on who asked."""

import re

from twiceshy.fingerprint.bodies import summarise_inline_json
from twiceshy.fingerprint.rewrites import Rule, strip, sub
from twiceshy.regexes import regex

_LOG_FIELD = regex(r'(?<![^ ])(\w++)=("(?:[^"\\]|\\.)*+"|\S*)')


def _name_first(match: re.Match[str]) -> str:
    return match.expand(r"\1\2\4: ") + match[3].capitalize()


def _log_message(line: str) -> str:
    """`msg="..." error="..." key=value` as a plain sentence. The other fields say where it happened."""
    said = dict(_LOG_FIELD.findall(line)) if line.startswith('msg="') else {}
    parts = [
        said[key].strip('"').replace('\\"', '"') for key in ("msg", "err", "error", "code", "status") if key in said
    ]
    return ": ".join(parts) or line


# What surrounds the message: who printed it, and where in a file it arose.
FRAMING = (
    Rule("json", summarise_inline_json, '{"', "{'"),
    Rule(
        "log-level",
        strip(
            r"""(?:(?:\[[^\]]{0,60}\]|\d+|-\ [\w.:-]{1,60}\ -|[\w.-]{1,60}\ [-|]|[-|]|[a-z]++(?=\ ERROR\ ))\ ){0,4}
            (?:\[(?i:error|fatal|critical)\]|(?:ERROR|FATAL|CRITICAL|SEVERE)\b(?::[\w.]+:(?!\ ))?(?!\ \d+\ ?[(:]))
            (?:\ +\d+\ ---)?            [:|]?(?:\ [-|](?=\ ))?\ ?"""
        ),
        *("ERROR", "FATAL", "CRITICAL", "SEVERE", "[error]"),
    ),
    Rule("log-fields", strip(r"""(?:(?:time|ts|level|lvl)=(?:"[^"]*"|\S+)\ )+"""), "level=", "lvl="),
    Rule("log-fields", strip(r"[EF]\d{4}\ [\d:.]+\ \d+\ \S+:\d+\]\ "), "0] "),
    Rule("log-fields", _log_message, 'msg="'),
    Rule(
        "error-label",
        strip(r"(?:Caused\ by:\ |\[cause\]:\ |(?:\{\ \[?)?Error:\ )+"),
        *("Error: ", "Caused by: ", "[cause]"),
    ),
    Rule("error-label", strip(r"[×✗✘]\ |code\ (?=E[A-Z\d]+$)"), "×", "✗", "✘", "code E"),
    Rule(
        "shell",
        strip(
            r"""(?:[^:]{1,300}|[A-Z]:[^:]{1,300}):\ (?:(?:-c|eval):\ )?(?:line\ \d+|\d+):\ (?:\d+\ (?=[A-Z]))?
            |(?:(?:/[\w/]+/|-)?(?:ba|z|da|k)?sh|\(eval\)):(?:\d+:)?(?:\ |(?=\w+:\d+:\ ))
            |sudo:\ (?=\S+\ command\ not)"""
        ),
        *("sh:", "(eval):", ": line 0", "not found"),
    ),
    # zsh puts the reason before the name, and other shells after it.
    Rule(
        "shell",
        sub(r"^(?:(cd):\d+(:\ ))?(no\ such\ file\ or\ directory|permission\ denied):\ (\S+)$", _name_first),
        *("no such file or directory: ", "permission denied: "),
    ),
    Rule(
        "command-not-found",
        sub(
            r"""^(?:command\ not\ found:\ (\S+)|(\S+):\ not\ found|Command\ '(\S+)'\ not\ found.*
            |(?:\S+\ ?:\ The\ term\ )?'(\S+)'\ is\ not\ recognized\ as\ (?:an\ internal|(?:the|a)\ name).*)$""",
            r"\1\2\3\4: command not found",
        ),
        *("not found", "not recognized"),
    ),
    Rule(
        "position",
        strip(
            r"""(?:psql:)?(?:(?:[A-Z]:[\\/]|[.~]{0,2}/|\\\\)[^:]{0,400}?|[^\s:]{0,400}?)
            (?:file|\.\w{1,4}|\.[a-z]{5,10}(?=:\d+:\d))
            (?::\d+(?::\d+)?|\(\d+,\d+\))(?::in\ [`'][^']*')?(?::|\ -)\ """
        ),
        *("0: ", "0): ", "0 - ", "0:in "),
    ),
    Rule(
        "error-label",
        strip(
            r"""(?:PHP\ |Uncaught\ |Exception\ in\ thread\ "[^"]*"[ ]
            |(?:Error|error|ERROR):(?:\ |(?=[A-Z]))|\(error\)\ )+"""
        ),
        *("rror", "ERROR", "PHP ", "Uncaught ", "Exception in"),
    ),
)

# Parts of well-known messages that tell how the program came upon the error, and leave the fix the same.
PHRASES = (
    Rule("search-path", sub(r"\ \((?:@INC\ \w+(?:\ checked)?:|include_path=)[^)]*\)?", ""), "(@INC", "(include_path"),
    Rule("speaker", sub(r"^\S+:\ (?=.{0,200}\ \(required\ by\ )", ""), "(required by "),
    Rule(
        "speaker", strip(r"(?:docker:\ )?(?:[^>]{0,80}?Error\ response\ from\ daemon:\ )?"), "docker: ", "from daemon"
    ),
    Rule(
        "provenance",
        sub(r"\ \((?:from|(?:required|imported|needed)\ by)\ (?:[^()]++|\([^()]*+\))*+\)?", ""),
        *("(from ", "ed by "),
    ),
    # A connection fails before the route is sent, whichever route it is.
    Rule(
        "route",
        sub(
            r"""(?<=exceeded)\ with\ url:\ \S+
            |\b(?:Get|Post|Put|Patch|Delete|Head)\ "?(https?://[^/\s"]*+)[^\s"]{0,2000}?"?(?=:\ )""",
            r"\1",
        ),
        *("with url: ", " http", ' "http'),
    ),
    Rule("certificate", sub(r"^([\w.]+:\ ).{0,1000}?(\[SSL:\ [^()]{1,200}\(_ssl[^)]{1,20}\)).*", r"\1\2"), "[SSL: "),
    Rule(
        "pip",
        sub(r"^Could\ not\ find\ a\ version\ that\ satisfies\ the\ requirement", "No matching distribution found for"),
        "satisfies",
    ),
    # When a resource runs out or the runtime is too old, the file that meets it first is chance.
    Rule("first-victim", sub(r"(\bE(?:NOSPC|MFILE):\ [\w\ ]{1,100}+),\ \w+\ '.*", r"\1"), "ENOSPC", "EMFILE"),
    Rule(
        "first-victim",
        sub(r"(?<![^\ ])[\w/$]++\ (?::\ (?=Unsupported\ major)|(?=has\ been\ compiled\ by))", "a class "),
        *("Unsupported major", "been compiled by"),
    ),
    Rule("nested", strip(r".*;\ nested\ exception\ is\ "), "; nested"),
    Rule("driver", sub(r"(?<=Error:\ )\([\w.]+\)\ ", ""), "Error: ("),
    Rule(
        "option-value", sub(r"((?:unrecognized|unknown)\ \w+:?\ '?--[\w-]++)=[^\s']+", r"\1"), "nrecognized ", "nknown "
    ),
    Rule(
        "branches",
        sub(r"(?<=rejected\]\ )\S+\ ->\ \S+|(?<=current\ branch\ )\S+(?=\ has)", "<branch>"),
        "rejected] ",
        "current branch",
    ),
    Rule("login", sub(r"^[\w.-]{1,60}@[\w.-]{1,100}:\ ", ""), "@"),
    Rule(
        "operation",
        sub(
            r"An\ error\ occurred\ \(([\w.]+)\)\ when\ calling\ the\ (\w+)\ operation[^:]{0,40}:",
            r"error calling \2: \1:",
        ),
        " when calling the ",
    ),
    # The file that asked for a missing module is only where it was first noticed.
    Rule(
        "importer",
        sub(
            r"""((?:resolve|find)\ (?:module\ |package\ |import\ )?['"][^'"]{1,200}+['"])
            \ (?:in|from|imported\ from)\ .*""",
            r"\1",
        ),
        *("resolve ", "find "),
    ),
    Rule("rejected-input", sub(r",\ input_value=.*", "]"), ", input_value="),
)
