"""Recognises what software appends to a mail: disclaimers, list footers and client lines."""

import re
from collections.abc import Iterator, Sequence

from stream_gate.cleaning.lines import Line, starts_paragraph
from stream_gate.cleaning.mail.contact_blocks import has_contact_detail

# A disclaimer refers to the message itself, and has cues from several of the other groups.
_SELF_REFERENCE = re.compile(
    r"\b(?:this|the present) (?:electronic |internet )?(?:e-?mail|mail|message|transmission"
    r"|communication)|^\W*+(?:confidentiality|disclaimer|legal notice|important notice)"
    r"|\bdiese[rs]? (?:e-?mail|nachricht|mitteilung)|\bce(?:t|tte)? (?:message|courriel|e-?mail"
    r"|courrier)|\b[nd]?est[ea] (?:mensa[jg]e|correo|e-?mail)|\b(?:quest[oa]"
    r"|presente) (?:messaggio|e-?mail|comunicazione)|\b(?:dit|deze) (?:bericht|e-?mail)"
    r"|\b(?:detta|denna|denne) (?:e-?|meddelande)|\b(?:ta|niniejsza) wiadomość|\b(?:это|данное"
    r"|настоящее) (?:сообщение|письмо)|\b(?:thư|email) này|[本此该這这](?:电子|電子|封)?[邮郵]件"
    r"|(?:この|本)(?:電子|E)?メール|[본이] (?:이|전자)?메일",
    re.IGNORECASE,
)
_LEGAL_CUES = tuple(
    stems.split("|")
    for stems in (
        (
            r"confidenti|confidencial|confidenz|privileg|vertraulich|vertrouwelijk|riservat"
            r"|konfiden|poufn|конфиденциальн|bảo mật|保密|机密|機密|秘密|기밀|비밀"
        ),
        (
            r"recipient|addressee|is addressed|are addressed|intended only|intended solely"
            r"|intended for|adressat|empfänger|destinata|destinatá|geadresseerde|mottagare"
            r"|adresat|получател|адресат|người nhận|收件人|收件者|宛先|受信者|수신자|수신인"
        ),
        (
            r"in error|by mistake|irrtümlich|par erreur|por erro|por engano|per errore"
            r"|abusievelijk|omyłkowo|по ошибке|误收|误发|错收|誤收|誤って|誤送信|잘못"
        ),
        (
            r"prohibited|unauthorized|unauthorised|unlawful|must not read|must not copy"
            r"|must not disclose|nicht gestattet|unbefugt|untersagt|interdit|prohibid|proibid"
            r"|vietat|verboden|zabronion|запрещ|禁止|严禁|嚴禁|禁じ|금지"
        ),
        (
            r"liabilit|liable|virus|be guaranteed|those of the author|haftung|responsabili"
            r"|aansprakelijk|ответственност|责任|責任"
        ),
        (
            r"the sender|the system manager|absender|expéditeur|remitente|remetente|mittente"
            r"|afzender|nadawc|отправител|发件人|寄件者|送信者|발신자|발신인"
        ),
    )
)
_IMPRINT = re.compile(
    r"registered (?:in|office|number)|before printing|geschäftsführ|amtsgericht|handelsregister"
    r"|sitz der gesellschaft|\bust-?id",
    re.IGNORECASE,
)
_LIST_FOOTER = re.compile(
    # With an object, as in "To unsubscribe a customer", the verb starts an instruction.
    r"(?:(?:to )?unsubscribe\b(?! (?:an?|the|someone|users?) )|to stop receiving"
    r"|your use of .{1,30} is subject to"
    r"|do you yahoo|you(?: are|'re)? receiv(?:ed|ing) this (?:\w+ )?because"
    r"|reply to this email directly|-{5,}+ .{0,30} sponsor -|this .{0,20}(?:mail"
    r"|list) is sponsored by|\S++ mailing list(?: -- \S++| [^ @]++@\S++)?$"
    r"|<?https?://\S{1,100}/listinfo/|sie erhalten diese (?:nachricht|e-?mail), weil"
    r"|um sich .{0,40}abzumelden|vous recevez ce (?:message|courriel),? (?:car|parce)"
    r"|pour vous désabonner|para darse de baja|has recibido este mensaje porque|чтобы отписаться"
    r"|要退订|如需退订|配信停止)",
    re.IGNORECASE,
)
_DEVICE = (
    r"(?:iphone|ipad|android|blackberry|samsung|galaxy|huawei|xiaomi|outlook|\w{0,10}mail\b"
    r"|(?:smart)?phone|mobil\w*|tablet|windows|celular|móvil|téléphone|handy)"
)
CLIENT_LINE_OPENERS = (
    *("sent from", "sent via", "sent with", "get outlook", "von meinem", "gesendet von"),
    *("gesendet mit", "envoyé de", "envoyé depuis", "envoyé à", "enviado desde", "enviado de"),
    *("enviado do", "obtener outlook", "obter o", "télécharger outlook", "inviato da"),
    *("inviato dal", "verzonden vanaf", "verstuurd vanaf", "skickat från", "sendt fra"),
    *("wysłane z", "отправлено с", "отправлено из", "được gửi"),
)
_CLIENT_LINE = re.compile(
    rf"(?:{'|'.join(CLIENT_LINE_OPENERS)}) (?:\S+ ){{0,3}}\[?{_DEVICE}\S*(?: \S+){{0,3}}"
    r"|(?:[发發]自我的|[从從]我的|获取 ?Outlook|(?:iPhone|iPad|Android)から送信"
    r"|나의 \w+에서 보냄).{0,24}|Outlook (?:für|pour|para) (?:iOS|Android)\S*(?: \S+)?"
    r"|.{0,40}(?:environment before printing|an die Umwelt, bevor Sie).{0,40}",
    re.IGNORECASE,
)
# Most footers contain one of these. The first letter may have either case.
FOOTER_STEMS = (
    *("fidenti", "FIDENTI", "fidencia", "fidenzia", "ed recip", "d solely", "dressee", "nsubscri"),
    *("listinfo", "ved this", "ertraul", "bzumeld", "stinatai", "stinatar", "ertrouwe", "dresat"),
    *("онфи", "тпис", "mật", "保密", "機密", "机密", "退订", "配信", "수신"),
    *("自我", "从我", "從我", "ら送", "k für", "获取", "보냄"),
)
_RULE = re.compile(r"[-_=*#~+>─━—. ]{3,}+|--")
_MAX_CLIENT_LINE_CHARS = 100
_MAX_LIST_FOOTER_LINES = 8
_MAX_DISCLAIMER_CHARS = 3000
_MAX_IMPRINT_OFFSET = 200
_MIN_LEGAL_CUES = 3


def is_rule(line: Line) -> bool:
    return _RULE.fullmatch(line.text) is not None


def is_client_line(line: Line) -> bool:
    return len(line.text) <= _MAX_CLIENT_LINE_CHARS and bool(_CLIENT_LINE.fullmatch(line.text))


def find_footer(lines: Sequence[Line], is_mail: bool) -> int:
    """Return the start of the footers that end `lines`, or `len(lines)` if there are none."""
    start = len(lines)
    for block in _iter_blocks_backwards(lines):
        index = _find_footer_in_block(lines, block, is_mail)
        if index is None:
            if not _may_continue_footer(lines[block.start : block.stop]):
                break
        elif (
            index
            and lines[index - 1].text.endswith((":", "："))
            and not _SELF_REFERENCE.search(lines[index - 1].text[:40])
        ):
            break  # The author presents this text, so it is content.
        else:
            start = index
            if index > block.start:
                break
    while 0 < start < len(lines) and is_rule(lines[start - 1]):
        start -= 1
    return start


def _iter_blocks_backwards(lines: Sequence[Line]) -> Iterator[range]:
    """Yield the index ranges of `lines` between blank lines and horizontal rules."""
    end = len(lines)
    for index in reversed(range(len(lines))):
        if is_rule(lines[index]):
            end = index
        elif starts_paragraph(lines, index) or is_rule(lines[index - 1]):
            yield range(index, end)
            end = index


def _find_footer_in_block(lines: Sequence[Line], block: range, is_mail: bool) -> int | None:
    block_text = _join_lines(lines[block.start : block.stop])[-_MAX_DISCLAIMER_CHARS:]
    has_legal_cues = _count_legal_cues(block_text) >= _MIN_LEGAL_CUES
    for index in block:
        line, line_count = lines[index], block.stop - index
        if (
            (line_count <= 2 and is_client_line(line))
            or (is_mail and line_count <= _MAX_LIST_FOOTER_LINES and _LIST_FOOTER.match(line.text))
            or (has_legal_cues and _is_disclaimer(lines[index : block.stop]))
        ):
            return index
    return None


def _is_disclaimer(lines: Sequence[Line]) -> bool:
    """Return whether `lines` are a disclaimer that starts in the first line."""
    first_line = lines[0].text
    if (
        lines[-1].end - lines[0].start > _MAX_DISCLAIMER_CHARS
        or first_line[0] in '"“'
        or first_line[0].islower()
    ):
        return False
    opening = first_line if first_line.endswith((".", "。")) else _join_lines(lines[:2])
    return (
        _SELF_REFERENCE.search(first_line[:100]) is not None
        and _count_legal_cues(opening) > 0
        and _count_legal_cues(_join_lines(lines)) >= _MIN_LEGAL_CUES
    )


def _may_continue_footer(lines: Sequence[Line]) -> bool:
    """Return whether `lines` belong to a footer, provided that one precedes them."""
    text = _join_lines(lines)
    if len(text) > _MAX_DISCLAIMER_CHARS:
        return False
    cue_count = _count_legal_cues(text)
    return (
        cue_count > 1
        or (cue_count == 1 and _SELF_REFERENCE.search(text) is not None)
        or _IMPRINT.search(text, 0, _MAX_IMPRINT_OFFSET) is not None
        or (len(text.split()) <= 2 and all(map(has_contact_detail, lines)))
    )


def _count_legal_cues(text: str) -> int:
    lowercase_text = text.lower()
    return sum(any(map(lowercase_text.__contains__, stems)) for stems in _LEGAL_CUES)


def _join_lines(lines: Sequence[Line]) -> str:
    return " ".join(line.text for line in lines)
