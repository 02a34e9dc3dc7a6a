"""Format 2: where each revision came from, and what is known of extended cards, endpoints and certificates."""

SQL = """
ALTER TABLE revisions ADD COLUMN source TEXT NOT NULL DEFAULT 'card';
ALTER TABLE revisions ADD COLUMN extended BLOB NOT NULL DEFAULT x'';
ALTER TABLE revisions ADD COLUMN unconfirmed TEXT NOT NULL DEFAULT '[]';
ALTER TABLE polls ADD COLUMN source TEXT NOT NULL DEFAULT 'card';
ALTER TABLE polls ADD COLUMN extended TEXT NOT NULL DEFAULT '';
ALTER TABLE polls ADD COLUMN extended_failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE polls ADD COLUMN probe_failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN copy_age INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN certificate_expires REAL;
ALTER TABLE polls ADD COLUMN certificate TEXT NOT NULL DEFAULT '';
ALTER TABLE polls ADD COLUMN certificate_overdue INTEGER NOT NULL DEFAULT 0;
CREATE INDEX polls_by_certificate ON polls (certificate);
ALTER TABLE skills ADD COLUMN extended INTEGER NOT NULL DEFAULT 0;
"""
