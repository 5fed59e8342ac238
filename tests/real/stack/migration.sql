create table if not exists migrations (branch text);
insert into migrations values (:'branch');
create table if not exists orders (item text, is_sent boolean default false);
