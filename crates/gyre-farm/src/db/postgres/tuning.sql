-- Rows that change all the time get room to do so within their page, which leaves their indexes alone.
ALTER TABLE jobs SET (fillfactor = 30);
ALTER TABLE agents SET (fillfactor = 50);
-- Claims step over deleted rows, so those must go soon however long the queue is.
ALTER TABLE waiting SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off);
ALTER TABLE leases SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off);
-- However small the jobs so far, the planner must not take a job's number for a key of its items.
ALTER TABLE items ALTER COLUMN job SET (n_distinct = -0.01);
ALTER TABLE leases ALTER COLUMN job SET (n_distinct = -0.01)
