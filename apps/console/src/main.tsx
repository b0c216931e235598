import './shell/shell.css';
import './runs/runs.css';
import './runs/charts.css';
import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { cache } from './shared/reads.js';
import { App } from './shell/app.js';

const root = document.getElementById('root');
if (root)
  createRoot(root).render(
    <QueryClientProvider client={cache}>
      <App />
    </QueryClientProvider>,
  );
