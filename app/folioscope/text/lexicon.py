"""English word classes and synonyms for matching questions to labels. All sets hold stems."""

from folioscope.text.stems import IRREGULAR_VERBS, Token, extract_stems, stem_phrase

FRAMING_WORDS = extract_stems("""
    according amount answer approximately based chart company conclude corporation data document exact exactly figure
    file find firm form give given graph inc indicate just kindly know let like list listed look ltd mention need only
    overall paper pdf period please provide question quote refer regarding report respect roughly say see show
    shown slide specific specifically state tell thanks total value want would all respondent filing end worth sheet
    table level out single name
""")
"""Words that frame a question. A label that has them ranks higher, but none needs them."""

LIGHT_VERBS = extract_stems("""
    achieve amount appear become book bring carry come equal get go handle hit hold incur keep log make manage post
    print put reach recognize record register remain report represent see show stand take total
""")
"""Verbs that only link a subject to its value."""

ACTIVITY_VERBS = extract_stems("""
    attract bill charge collect contain cost deliver earn employ generate grow harvest include invest measure move
    operate order owe own pay pick process produce receive run score sell send serve ship spend use weigh welcome work
""")
"""Verbs that a table implies if its title and headers name no other activity."""

CHANGE_WORDS = extract_stems("""
    change increase decrease growth grow rise fall decline drop gain up down climb jump reduce reduction improve shrink
    variance slip dip
""")

CHANGE_DIRECTIONS = (
    extract_stems("increase growth grow rise climb up"),
    extract_stems("decrease decline fall drop reduction down"),
)

LINKING_VERBS = LIGHT_VERBS | CHANGE_WORDS

QUALIFIERS = extract_stems("""
    plan target forecast budget expect estimate project goal aim hope intend guidance outlook will would might should
    may if unless not never no per each average median adjusted forma maximum minimum cumulative additional remaining
    excluding except previous prior earlier ago next
""")
"""Words that make a value a different measure, unless the question has them too."""

NEUTRAL_LABEL_WORDS = extract_stems("""
    amount value count quantity qty total overall all consolidated actual reported figure result unaudited audited
    thousand million billion lakh crore dollar euro pound yen fiscal year ended inc company grand
""")
"""Words of a label that never narrow it."""

NEUTRAL_MODIFIERS = extract_stems("""
    net less common ordinary attributable provided used generated activities balance end period approximately about
    around nearly roughly some just only now still respectively today contact compared versus against than including
    \u4eca \u5e74 \u5df2 \u5171
""")
"""Words that do not narrow a label whose other words are requested."""

NEUTRAL_WORDS = NEUTRAL_LABEL_WORDS | NEUTRAL_MODIFIERS

GENERIC_CATEGORIES = extract_stems("""
    site location branch facility unit entity segment division category group region area item line row column business
    market type class field entry one option
""")
CATEGORY_NOUNS = GENERIC_CATEGORIES | extract_stems("""
    depot store shop office plant factory warehouse department team country city town county district province product
    model brand school hospital clinic farm station hub centre center project program method dataset supplier vendor
    customer channel season person employee library museum port route ward campus mine hotel
""")
"""Nouns that name what a label is, as in "the North region"."""

MEASUREMENT_UNITS = extract_stems("""
    second minute hour day week month year mm cm m km metre meter kilometre kilometer mile foot inch g kg gram kilogram
    tonne ton lb litre liter ml gallon acre hectare square degree volt v watt kw kwh mw mwh gb mb hz mhz ghz unit point
    dollar euro pound yen cent mph
""")

RELATION_WORDS = extract_stems("""
    except excluding without besides apart other else than before after since until between over under above below
    both each every either neither per same earlier later prior previous next last past ago following first second
    two three four five six seven eight nine ten more less most least tallest worst better worse again too very yet
    ever still now currently actually really if not no worldwide globally today year month quarter
""")
"""Words that relate or select things without naming one. A document that lacks them can still hold the answer."""

GENERIC_NOUNS = extract_stems("""
    person individual item thing unit piece goods case count volume quantity bar point entry detail information
    activity performance result money
""")
"""Nouns that can stand for whatever a table counts."""

SURVEY_WORDS = extract_stems("person adult american public respondent believe think feel view consider ability")
"""Words that a chart of survey percentages implies."""

VISUAL_WORDS = extract_stems("""
    color colour colored logo icon picture photo photograph image shape arrow map diagram illustration font bold italic
    underlined handwritten signature red blue green yellow orange purple left right corner bottom cover drawn depicted
    screenshot background wear subsection heading paragraph footnote checkbox ticked checked stamp
    blacked redacted highlighted character
""")
"""Words of a question that the text of a page cannot settle."""

_SYNONYMS = """
revenue = sales = net sales = net revenue = turnover = top line = operating revenue
cost of sales = cost of goods sold = cogs = cost of revenue = merchandise costs = cost of products sold
net income = net earnings = net profit = profit for the year = bottom line = profit after tax
income = earnings = profit
operating income = income from operations = operating profit = operating earnings
income before income taxes = pretax income = pre-tax income = profit before tax = earnings before income tax expense
income tax expense = provision for income taxes = tax expense = tax provision = taxation = income tax provision
income tax expense = provision for income taxes = income tax provision = tax bill = tax charge = taxes on income
eps = earnings per share = net income per share = net earnings per share
sga = selling general and administrative = selling and administrative
rd = research and development
da = depreciation and amortization
ppe = property plant and equipment = property and equipment = fixed assets
capex = capital expenditures = purchases of property and equipment = additions to property and equipment
capex = capital spending = additions to property plant and equipment = purchases of property plant and equipment
operating cash flow = cash flow from operations = cash from operating activities = cash provided by operations
investing cash flow = cash from investing activities
financing cash flow = cash from financing activities
cash = cash and cash equivalents = cash and equivalents
inventory = merchandise inventories
receivables = accounts receivable = trade receivables = ar
payables = accounts payable = trade payables = ap
equity = shareholders equity = stockholders equity
shareholder = stockholder
buyback = repurchase = share repurchases = repurchase of common stock = stock repurchases = share buybacks
stock-based compensation = share-based compensation = sbc
debt = borrowings
opex = operating expenses
adjusted = non-gaap
comps = comparable sales = same-store sales = comparable store sales = like-for-like sales
buyback = buy back = repurchase = repurchase of common stock = repurchase of common shares = purchases of treasury stock
interest income = interest earned = earn interest
share count = shares used = shares outstanding
gross profit = gross income
deferred revenue = unearned revenue
prepaid expenses = prepayments = prepaids
paid-in capital = additional paid-in capital = apic
net pay = take-home pay
withheld = deducted = deduction
use = usage = consumption = consume
lend = loan
expense = cost = spending = expenditure = spend = costs
accrued = accrual
employee = staff = headcount = worker = workforce = personnel
salary = wage = pay
customer = client = buyer
supplier = vendor = seller
visitor = guest = attendance = visit = people visited
people = headcount = staff = employees
people = visitors
people = population
member = membership
tax rate = tax ratio
rupee = rs = inr
rain = rainfall = precipitation
total = total due = total payable
payment due = due date = payment deadline
invoice issued = invoice date = issue date = date of issue
manage = manager = head
student = pupil
parcel = package = packet
ship = dispatch = despatch = send = shipment = send out = ship out = deliver = delivery
pick = harvest = gather
produce = manufacture = output = production = make
buy = purchase = acquire
sell = sales
begin = start = commence = open = launch
finish = complete = conclude
found = establish = founder
build = construct
write = author
pay = payment
weigh = weight
long = length
high = height = tall
wide = width
old = age
price = cost
plan = target = goal = budget
forecast = projection = expect = project
domestic = home = inland
export = overseas = abroad
number = id = reference = ref = code = identifier = no
quantity = qty = units
amount = amt
average = avg = mean
maximum = max
minimum = min
department = dept
account = acct
invoice = inv = bill
purchase order = po
tax = vat = sales tax = gst
subtotal = sub total = net amount
due = payable = owed = outstanding
phone = telephone = tel
fax = facsimile
email = e-mail = email address = email id
date of birth = dob = birth date = born
temperature = temp
population = inhabitants = residents
autumn = fall
tonne = ton = metric ton = t
kilogram = kg = kilo
kilometre = kilometer = km
metre = meter
litre = liter
hour = hr = hrs
centre = center
organisation = organization
labour = labor
us = usa = united states
uk = united kingdom = britain
eu = european union
international = intl
republican = rep = gop
democrat = dem
male = man
female = woman
chief executive officer = ceo = chief executive
chief financial officer = cfo
"""


def _index_synonyms() -> dict[tuple[str, ...], tuple[frozenset[str], ...]]:
    index: dict[tuple[str, ...], list[frozenset[str]]] = {}
    for line in _SYNONYMS.strip().splitlines():
        phrases = list(dict.fromkeys(stem_phrase(phrase) for phrase in line.split(" = ")))
        for phrase in phrases:
            index.setdefault(phrase, []).extend(frozenset(other) for other in phrases if other != phrase)
    return {phrase: tuple(alternatives) for phrase, alternatives in index.items()}


SYNONYMS = _index_synonyms()
"""For the stems of a phrase, the stems of each equivalent phrase."""


KNOWN_MEASURES = frozenset(phrase[0] for phrase in SYNONYMS if len(phrase) == 1) | extract_stems("""
    loss margin asset liability goodwill dividend interest discount fee bonus rent budget area depth speed capacity
    distance duration address rating score humidity
""")
"""Nouns whose synonyms are in `SYNONYMS`, or that have none. Another noun may be an unknown synonym of a label."""


def is_past_form(token: Token) -> bool:
    """Whether `token` looks like a past tense or a participle."""
    word = token.text.lower()
    return word in IRREGULAR_VERBS or (len(word) > 3 and word.endswith("ed") and not word.endswith("eed"))
