"""What people call the columns that have a role, as keys. Earlier words win."""

ID = ("id", "nodeid", "node", "nodes", "vertexid", "vertex", "nid")
LABEL = ("label", "labels", "class", "classes", "classlabel", "nodelabel", "target", "y")
SPLIT = ("split", "set", "subset", "partition")
MASKS = (("trainmask",), ("valmask", "validmask"), ("testmask",))
NODE_HEADER = (*ID, *LABEL[:-1], "split", "name")

ENDS = (
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "target"),
    ("source", "destination"),
    ("origin", "destination"),
    ("from", "to"),
    ("sourceid", "targetid"),
    ("srcid", "dstid"),
    ("fromid", "toid"),
    ("sourcenode", "targetnode"),
    ("fromnodeid", "tonodeid"),
    ("fromnode", "tonode"),
    ("startid", "endid"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("u", "v"),
)
DIRECTION = ("type", "directed", "direction")
EDGE_HEADER = tuple(word for pair in ENDS for word in pair)
ROW_NUMBERS = ("column1", "unnamed0", "id", "edgeid")
WEIGHT = ("weight", "weights", "edgeweight")
EDGE_TYPE = ("edgetype", "etype", "type")
NODE_TYPE = ("nodetype", "ntype", "type")

# The rest are single words, found within a name such as from_customer_id.
SIDES = (
    *(("source", "target"), ("src", "dst"), ("src", "dest"), ("src", "tgt"), ("from", "to")),
    *(("source", "destination"), ("origin", "destination"), ("origin", "dest"), ("start", "end")),
    *(("sender", "receiver"), ("sender", "recipient"), ("caller", "callee"), ("payer", "payee")),
    *(("citing", "cited"), ("follower", "followee"), ("follower", "followed"), ("head", "tail")),
    *(("parent", "child"), ("left", "right"), ("first", "second"), ("1", "2"), ("a", "b")),
)
KEY_WORDS = ("id", "ids", "key", "no", "nr", "number", "code", "name", "index", "node", "nodes")
TIMES = ("date", "time", "year", "month", "week", "day", "hour")
MEASURES = (
    *(*TIMES, "quarter", "period", "step", "timestamp", "count", "amount", "quantity", "qty"),
    *("rating", "stars", "score", "rank", "weight", "duration", "distance", "value", "calls"),
)
THINGS = (
    *("item", "product", "movie", "film", "book", "song", "track", "game", "course", "tag"),
    *("merchant", "shop", "store", "business", "device", "card", "group", "category", "topic"),
)
"""What is seldom of one kind with whatever it is joined to under another name."""
ROLES = (
    *("friend", "neighbor", "neighbour", "contact", "partner", "peer", "other", "related", "link"),
    *("linked", "follow", "following", "manager", "supervisor", "mentor", "spouse", "colleague"),
    *("coauthor", "referrer", "referred", "referral", "cite", "citation", "reference", "similar"),
    *("counterparty", "opponent", "next", "previous", "connection", "trustee", "reply", "match"),
)
"""What one node is to another of its own kind."""
