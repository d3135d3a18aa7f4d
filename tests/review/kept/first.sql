BEGIN TRANSACTION;
CREATE TABLE calibrant_checks (
	model INTEGER NOT NULL, 
	item BIGINT NOT NULL, 
	claim INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	size INTEGER NOT NULL, 
	draw BIGINT, 
	wrong INTEGER, 
	PRIMARY KEY (model, item, claim)
);
INSERT INTO "calibrant_checks" VALUES(1,1,0,1.79907987550945544247e+09,1,1,0);
INSERT INTO "calibrant_checks" VALUES(1,2,0,1.79907987550945544247e+09,1,2,NULL);
CREATE TABLE calibrant_counts (
	hour INTEGER NOT NULL, 
	predictions BIGINT NOT NULL, 
	decided BIGINT NOT NULL, 
	accepted BIGINT NOT NULL, 
	queued BIGINT NOT NULL, 
	spot_checks BIGINT NOT NULL, 
	answered BIGINT NOT NULL, 
	PRIMARY KEY (hour)
);
INSERT INTO "calibrant_counts" VALUES(499744,2,2,2,2,2,1);
CREATE TABLE calibrant_items (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	model INTEGER NOT NULL, 
	lane INTEGER NOT NULL, 
	held_until DOUBLE NOT NULL, 
	holder TEXT, 
	answered DOUBLE, 
	verdict JSON, 
	answer JSON NOT NULL, 
	photo_names JSON NOT NULL, 
	"row" JSON NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (id)
);
INSERT INTO "calibrant_items" VALUES(1,'0',1,-1,1.79908049312749314307e+09,NULL,1.79907989312749314308e+09,'["a"]','{"id":"0","labels":["a"],"confidence":0.9,"decision":"accept","reason":null}','[]','{"text":"igfcd aaabi gjfgj hgffj cigad ifahh ibaia facee eaaba gfgcg hdeji jdgjg ighdi bfhif"}');
INSERT INTO "calibrant_items" VALUES(2,'1',1,-1,0.0,NULL,NULL,NULL,'{"id":"1","labels":["a"],"confidence":0.9,"decision":"accept","reason":null}','[]','{"text":"efhja bijcd iecic egfaa ihifi dehbd bejbd ejcfc ahace ebjhj ahcfj chbdj efcbe gehdg"}');
CREATE TABLE calibrant_models (
	number INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	card JSON NOT NULL, 
	taken_up DOUBLE NOT NULL, 
	after_prediction BIGINT NOT NULL, 
	broken BOOLEAN NOT NULL, 
	evidence JSON, 
	PRIMARY KEY (number), 
	UNIQUE ("key")
);
INSERT INTO "calibrant_models" VALUES(1,'one','{"key":"one","kind":"labels","name":"one.calibrant","claims":[{"measure":"accuracy","target":0.9,"statement":"90% right","cap":1,"label":null}],"details":{"form":{"columns":["text"],"matrix":false,"numbers":[],"texts":["text"],"photos":[],"group":null},"labels":["a","b"]}}',1.79907987549601960184e+09,0,0,'[{"state":"unknown","draws":1,"unanswered":0,"accuracy":1.0,"low":0.025,"high":1.0,"alarm":0.0,"reached":1,"history":[[1799079875.5095,1.0,0.025,1.0,0.0]]}]');
CREATE TABLE calibrant_photos (
	item BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (item, name)
);
CREATE TABLE calibrant_predictions (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	digest BIGINT NOT NULL, 
	model INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	confidence DOUBLE NOT NULL, 
	answer JSON NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (id)
);
INSERT INTO "calibrant_predictions" VALUES(1,'0',1017684036032478376,1,1.79907987550945544247e+09,0.0,'{"id":"0","labels":["a"],"confidence":0.9,"decision":"accept","reason":null}');
INSERT INTO "calibrant_predictions" VALUES(2,'1',5464689586246694866,1,1.79907987550945544247e+09,0.0,'{"id":"1","labels":["a"],"confidence":0.9,"decision":"accept","reason":null}');
CREATE TABLE calibrant_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT calibrant_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "calibrant_version" VALUES('1');
CREATE INDEX calibrant_waiting ON calibrant_items (lane, number, held_until) WHERE answered IS NULL;
CREATE INDEX calibrant_held ON calibrant_items (holder) WHERE answered IS NULL AND holder IS NOT NULL;
COMMIT;
