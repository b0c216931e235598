/** Format 2 put "2:" before the hash of a secret with limits. If a secret is stored both ways, the limited row stays. */
const PLAIN_HASHES = `
  delete from runfeed.key_secrets where hash in (select substr(hash, 3) from runfeed.key_secrets where hash ^@ '2:');
  update runfeed.key_secrets set hash = substr(hash, 3) where hash ^@ '2:';`;

/** A row that was refused for an unknown field was waiting for a newer relay. If the field is still unknown, it comes back. */
const STAGE_AGAIN = `
  with taken as (delete from runfeed.set_aside where reason like '%: Not known here.%' and body is not null returning *)
  insert into runfeed.staged (id, staged_at, workspace_id, kind, body)
  overriding system value select id, staged_at, workspace_id, kind, body from taken;`;

/** Each new name also stops the statements by which an older process signs in, reports or expires with no key. */
const COLUMNS = `
  alter table runfeed.keys drop sign_out_version, drop version_before;
  alter table runfeed.set_aside drop fields_known;

  alter table runfeed.keys rename last_used_at to used_at;
  alter table runfeed.key_secrets rename expires_at to valid_until;
  alter table runfeed.sign_outs rename made_at to signed_out_at;
  alter table runfeed.set_aside rename set_aside_at to refused_at;
  alter table runfeed.gateways rename seen_at to reported_at;
  alter table runfeed.gateway_readers rename streams to open_streams;`;

export const ACCESS = [COLUMNS, PLAIN_HASHES, STAGE_AGAIN].join('\n');
