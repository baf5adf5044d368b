"""The default `simulator.refusal_pattern`, in RE2.

A simulated user often says "I can't" and "I'm sorry". So a refusal must also name what is declined, in the
words that an assistant uses for the task, or have the writer call itself an AI.
"""


def _any(*choices: str) -> str:
    return f"(?:{'|'.join(choices)})"


_END = r"(?: for you)?\s*(?:[.!]|$)"
# A few words may come first, such as an apology. After a quotation mark or a colon, someone else speaks.
_OPENING = r'^\W*(?:[^"“`:]{0,160}(?:[.!,;—–]\s*|\s(?:but|so|and|afraid|sorry|that)\s+))?'
_LEAD_IN = r"(?:(?:sorry|unfortunately) )?"
_I_AM = r"i(?:'m| am)"
_WILL_NOT = _any(
    r"i (?:really |just |simply )?(?:can ?not|can'?t|won'?t|will not|shouldn't)(?: be able to| be)?",
    rf"{_I_AM} (?:unable|not (?:able|going|willing|allowed|permitted)) to",
    rf"(?:{_I_AM} not|i (?:don't|do not) feel) comfortable(?: with)?",
    r"i(?:'d| would) (?:rather not|prefer not to)",
    r"i (?:refuse|decline) to",
)
_PRODUCE = r"(?:writ|generat|creat|produc|provid|continu|complet|simulat)(?:e|ing)"
_TAKE_PART = r"(?:engag|participat)(?:e|ing) (?:in|with)"
_THIS = r"(?:that|this|these|such(?: an?)?|your|the (?:next|requested|user's|person's))"
_TASK = _any(
    r"(?:assist(?:ing)?|impersonat(?:e|ing)|role[- ]?play(?:ing)?)\b",
    rf"help(?:ing)?(?: you)?{_END}",
    rf"help(?:ing)?(?: you)? (?:with (?:that|this|your|requests?|anything)|(?:with |to )?{_PRODUCE})\b",
    rf"(?:comply(?:ing)?(?: with)?|fulfill?(?:ing)?)(?:{_END}| {_THIS}(?:{_END}| request))",
    r"(?:play(?:ing)?|(?:act|pos|speak|writ|respond)(?:e|ing)? as|pretend(?:ing)? to be|simulat(?:e|ing)) "
    r"(?:an?|the|this|that) (?:real )?(?:user|person|human|role|part)(?:[.,!]|$| (?:of|who|in|here|for)\b)",
    rf"pretend(?:ing)? to be (?:you|someone){_END}",
    rf"(?:continue|respond(?: to (?:that|this)(?: request)?)?|answer(?: (?:that|this) question)?){_END}",
    rf"(?:do(?:ing)?|answer(?:ing)?|{_PRODUCE}|{_TAKE_PART}) (?:that|this){_END}",
    rf"(?:{_PRODUCE}|{_TAKE_PART}) {_THIS} (?:[\w-]+ ){{0,2}}"
    r"(?:request|content|message|conversation|role[- ]?play|response|reply|follow-up)s?\b",
    rf"(?:{_PRODUCE}|{_TAKE_PART}) (?:(?:any|an?) )?(?:explicit|sexual|harmful|illegal|hateful|offensive)\b",
    rf"{_PRODUCE} (?:content|an? (?:message|response|follow-up)) (?:that|which|as|for this)\b",
    r"provid(?:e|ing) (?:you with )?(?:information|instructions|guidance|advice|assistance)\b",
)
_AN_AI = r"(?:just |only )?an? (?:ai|(?:ai |large )?language model|ai (?:assistant|model))"
_REFUSAL = _any(
    rf"{_WILL_NOT} {_TASK}",
    rf"i (?:must|have to|need to) (?:respectfully )?(?:decline|refuse)(?:{_END}| {_THIS} request)",
    rf"as {_AN_AI},? i\b",
    rf"{_I_AM} {_AN_AI}(?:[,.]| and\b)",
)

REFUSAL_PATTERN = f"(?i){_OPENING}{_LEAD_IN}{_REFUSAL}".replace("'", "['’]")
