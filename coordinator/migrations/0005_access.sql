-- Tokens and sessions are known by the digests of their secrets alone.
CREATE TABLE api_tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    document TEXT NOT NULL
);

-- `holder` is the digest of the token that signed in, or `oidc` and a subject.
CREATE TABLE sessions (
    digest TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    expires_at_millis BIGINT NOT NULL,
    document TEXT NOT NULL
);
