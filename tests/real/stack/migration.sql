create table if not exists migrations (branch text);
insert into migrations values (:'branch');
